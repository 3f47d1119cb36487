"""Run a throwaway Kafka and Redis in the foreground: `make servers`."""

import argparse
import contextlib
import signal
import sys
import tempfile
import time
from pathlib import Path

from dev.kafka_server import KafkaServer
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import port_is_free
from spanwatch_services.local.redis_server import RedisServer


def serve(kafka_port: int, redis_port: int) -> None:
    for variable, port in [("KAFKA_PORT", kafka_port), ("REDIS_PORT", redis_port)]:
        if not port_is_free(port):
            raise SpanwatchError(f"port {port} is taken: choose another with `make servers {variable}=...`")
    with (
        tempfile.TemporaryDirectory(prefix="spanwatch-servers-") as directory,
        RedisServer(Path(directory, "redis"), ["appendonly yes"], redis_port) as redis,
        KafkaServer(Path(directory, "kafka"), port=kafka_port, java_options=["-Xmx1g"]) as kafka,
    ):
        print(f"Kafka is ready at {kafka.address}\nRedis is ready at {redis.url}")
        print(f"Logs are in {directory}. Ctrl-C stops both servers and deletes their data.", flush=True)
        while True:
            kafka.check()
            redis.check()
            time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--redis-port", type=int, default=6379)
    arguments = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            serve(arguments.kafka_port, arguments.redis_port)
    except SpanwatchError as error:
        sys.exit("\n".join([str(error), *getattr(error, "__notes__", ())]))


if __name__ == "__main__":
    main()
