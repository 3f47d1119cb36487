"""A real kube-apiserver, on etcd. It has no nodes or controllers, so it judges objects and runs none."""

import json
import secrets
import ssl
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dev.programs import ETCD, KUBE_APISERVER, OPENSSL
from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import Process, free_port


class ApiServer:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.token = secrets.token_hex()
        self.certificate = folder / "apiserver.crt"  # The server makes it.
        self.kubeconfig = folder / "kubeconfig"
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))

    def request(self, path: str, body: Any = None) -> bytes:
        """A GET, or with a body a POST. Raises SpanwatchError with the server's reason."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
        try:
            request = urllib.request.Request(f"https://127.0.0.1:{self.port}{path}", data, headers)
            with opener.open(request, timeout=60) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            raise SpanwatchError(error.read().decode()) from None

    def create(self, namespace: str, item: dict[str, Any]) -> None:
        """Unknown and repeated fields are refused too."""
        group = "/api/v1" if item["apiVersion"] == "v1" else f"/apis/{item['apiVersion']}"
        self.request(f"{group}/namespaces/{namespace}/{item['kind'].lower()}s?fieldValidation=Strict", item)

    def is_ready(self) -> bool:
        with suppress(OSError, SpanwatchError):
            return self.request("/readyz") == b"ok"
        return False


@contextmanager
def running_api_server(folder: Path) -> Iterator[ApiServer]:
    api, key, tokens = ApiServer(folder), folder / "accounts.key", folder / "tokens.csv"
    subprocess.run([OPENSSL.require(), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    tokens.write_text(f"{api.token},test,test,system:masters\n")
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd_flags = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
    }
    server_flags = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": api.port,
        "cert-dir": folder,
        "token-auth-file": tokens,
        "authorization-mode": "RBAC",
        "service-cluster-ip-range": "10.96.0.0/16",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "disable-admission-plugins": "ServiceAccount",  # No controller makes a namespace's default one.
    }
    with (
        Process("etcd", [ETCD.require(), *_flags(etcd_flags)], folder / "etcd.log"),
        Process(
            "kube-apiserver", [KUBE_APISERVER.require(), *_flags(server_flags)], folder / "log"
        ) as server,
    ):
        server.wait_until(api.is_ready, "kube-apiserver to be ready", 240)
        yield api


def _flags(values: dict[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]
