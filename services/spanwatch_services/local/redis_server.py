"""A real Redis on loopback."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from spanwatch_services.local.processes import Process, free_port
from spanwatch_services.local.programs import Program

# Debian's redis-server package is a system service that would start and stay. The server itself is in
# redis-tools, as redis-check-rdb: one program, which acts by the name that it is called with.
REDIS = Program(
    ("redis-server", "valkey-server", "redis-check-rdb"),
    apt="redis-tools",
    brew="redis",
    conda="redis-server",
)


class RedisServer(Process):
    """Keeps its data in `directory`, but saves none unless `config` says so.

    `config` holds lines of redis.conf, which override ours. It is read again at each start.
    """

    def __init__(self, directory: Path, config: Sequence[str] = (), port: int | None = None) -> None:
        self.directory = directory.absolute()
        self.config = list(config)
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        command = [self.directory / "redis-server", self.directory / "redis.conf"]
        super().__init__("Redis", command, self.directory / "redis.log")

    def start(self) -> Self:
        program, config_file = map(Path, self.command)
        self.directory.mkdir(parents=True, exist_ok=True)
        if not program.exists():
            program.symlink_to(REDIS.require())
        ours = ["bind 127.0.0.1", f"port {self.port}", f'dir "{self.directory}"', 'save ""']
        config_file.write_text("\n".join([*ours, *self.config, ""]))
        super().start()
        self.wait_until(lambda: "Ready to accept connections" in self.log, "Redis to start")
        return self
