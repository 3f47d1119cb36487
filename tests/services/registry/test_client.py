"""Outages, credentials and TLS."""

import socket
import ssl
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from dev.installer import ensure
from dev.mock_registry import POST, MockRegistry
from dev.programs import OPENSSL
from spanwatch.errors import SpanwatchError
from spanwatch_services.errors import RegistryOutage
from spanwatch_services.registry.client import Registry
from spanwatch_services.settings.loader import load
from spanwatch_services.settings.settings import Settings


@pytest.mark.parametrize(
    "failure",
    [
        (503, {"error_code": 50003, "message": "no leader"}),
        (401, {"error_code": 401, "message": "who are you"}),
        (403, {"error_code": 40301, "message": "not for you"}),
        (404, b"<html>a proxy's page</html>"),
        (200, b"<html>sign in</html>"),
        (200, {"status": "another service"}),
    ],
)
def test_a_registry_in_trouble_is_an_outage_and_not_a_bad_record(registry, decode, failure):
    [message] = registry.avro(POST, [{"id": 1, "text": "one"}])
    registry.failure = failure
    with pytest.raises(RegistryOutage) as outage:
        decode(message)
    with pytest.raises(RegistryOutage):
        outage.value.retry()
    registry.failure = None
    outage.value.retry()
    assert decode(message) == {"id": 1, "text": "one"}


def test_a_registry_that_never_answers_is_an_outage():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(RegistryOutage, match="timed out"):
            Registry(Settings(schema_registry=address, connect_timeout=1)).subjects()


def test_an_answer_that_trickles_in_is_an_outage_and_its_connection_is_closed():
    def trickle(server):
        with server.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
            for _ in range(9999):
                connection.sendall(b" ")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as server:
        answering = threading.Thread(target=trickle, args=(server,), daemon=True)
        answering.start()
        settings = Settings(schema_registry=f"http://127.0.0.1:{server.getsockname()[1]}", connect_timeout=2)
        with pytest.raises(RegistryOutage, match="took over 3 s"):
            Registry(settings).subjects()
        answering.join(30)
        assert not answering.is_alive()


def test_a_registry_that_has_lost_everything_is_an_outage(decode):
    with pytest.raises(RegistryOutage, match="no schemas at all"):
        decode(b"\0\0\0\0\1abc")


def test_an_unknown_schema_is_asked_for_once_in_a_while(registry, decode):
    registry.add(POST)
    assert {decode(b"\0\0\0\0\7abc").reason for _ in range(100)} == {"unknown_schema"}
    assert registry.requests == 2


def test_credentials_come_from_the_url_or_a_variable_and_are_concealed():
    with MockRegistry(user="ann:p@ss-word") as registry:
        in_url = Settings(schema_registry=registry.url.replace("//", "//ann:p%40ss-word@"))
        variables = {
            "SPANWATCH_SCHEMA_REGISTRY": registry.url,
            "SPANWATCH_REGISTRY_PROPERTIES_BASIC_AUTH_USER_INFO": "ann:p@ss-word",
            "SPANWATCH_REGISTRY_PROPERTIES_MAX_RETRIES": "1",
        }
        for settings in (in_url, load({}, None, variables)):
            registry.user = "ann:p@ss-word"
            assert Registry(settings).subjects() == []
            registry.user = "ann:another"
            with pytest.raises(RegistryOutage, match="HTTP 401: ann:p@ss-word") as outage:
                Registry(settings).subjects()
            assert "ss-word" not in settings.conceal(f"{outage.value} {settings.schema_registry}")


def test_tls_checks_the_server_and_can_show_a_certificate(tmp_path):
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    command = "req -x509 -newkey rsa:2048 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([ensure(OPENSSL), *command.split(), *files], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    trust = {"ssl.ca.location": certificate}
    identity = {"ssl.certificate.location": certificate, "ssl.key.location": key}
    with MockRegistry(tls=tls) as registry:

        def subjects(properties):
            return Registry(Settings(schema_registry=registry.url, registry_properties=properties)).subjects()

        assert subjects(trust | identity) == []
        with pytest.raises(RegistryOutage, match="CERTIFICATE_VERIFY_FAILED"):
            subjects(identity)
        with pytest.raises(RegistryOutage):
            subjects(trust)
        with pytest.raises(SpanwatchError, match=r"Unrecognized properties: ssl\.ca;"):
            subjects({"ssl.ca": certificate})
