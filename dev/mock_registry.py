"""As much of Schema Registry's API as the product uses, on loopback, with faults to order."""

import base64
import json
import ssl
import threading
import uuid
from collections.abc import Iterable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import fastavro

_FIELDS = [{"name": "id", "type": "long"}, {"name": "text", "type": "string"}]
POST = {"type": "record", "name": "Post", "fields": _FIELDS}

Answer = tuple[int, Any]


class MockRegistry(ThreadingHTTPServer):
    """`failure`, a status and a body, answers every request while it is set. `user` is NAME:PASSWORD."""

    def __init__(self, user: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.user, self.requests = user, 0
        self.failure: Answer | None = None
        self.schemas: list[dict[str, Any]] = []
        self.lock = threading.Lock()
        self.is_strict = False  # No subject may change its schema.

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def add(
        self, schema: Any, kind: str = "AVRO", subject: str = "", references: Mapping[str, str] = {}
    ) -> bytes:
        """Returns the header of the schema's messages. `references` maps names to subjects."""
        number = len(self.schemas) + 1
        self.schemas.append(
            {
                "id": number,
                "guid": str(uuid.UUID(int=number)),
                "subject": subject or f"subject-{number}",
                "version": 1,
                "schemaType": kind,
                "schema": schema if isinstance(schema, str) else json.dumps(schema),
                "references": [{"name": n, "subject": s, "version": 1} for n, s in references.items()],
            }
        )
        return b"\0" + number.to_bytes(4)

    def avro(self, schema: Any, records: Iterable[Any]) -> list[bytes]:
        header = self.add(json.dumps(schema))
        return [header + avro_payload(schema, record) for record in records]

    def answer(self, path: str, body: Any) -> Answer:
        def first(code: int, **wanted: object) -> Answer:
            found = [each for each in self.schemas if wanted.items() <= each.items()]
            return (200, found[0]) if found else (404, {"error_code": code, "message": "not found"})

        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["subjects"]:
                return 200, sorted({each["subject"] for each in self.schemas})
            case ["schemas", "ids", number]:
                return first(40403, id=int(number))
            case ["schemas", "guids", guid]:
                return first(40403, guid=guid)
            case ["subjects", subject]:
                return first(40403, subject=subject, schema=body["schema"])
            case ["subjects", subject, "versions", _]:
                return first(40401, subject=subject)
            case ["subjects", subject, "versions"]:
                if self.is_strict and first(40401, subject=subject)[0] == 200:
                    return 409, {"error_code": 409, "message": "incompatible"}
                self.add(body["schema"], body.get("schemaType", "AVRO"), subject)
                return 200, {"id": len(self.schemas)}
            case ["compatibility", "subjects", subject, *_]:
                status, found = first(40401, subject=subject)
                return status, {"is_compatible": not self.is_strict} if status == 200 else found
        return 404, {"error_code": 404, "message": "no such path"}


class _Handler(BaseHTTPRequestHandler):
    server: MockRegistry

    def do_GET(self) -> None:
        registry = self.server
        registry.requests += 1
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if registry.user and credentials != registry.user:
            status, answer = 401, {"error_code": 401, "message": f"{credentials} is not authorized"}
        else:
            with registry.lock:
                status, answer = registry.failure or registry.answer(urlsplit(self.path).path, body)
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *arguments: object) -> None:
        pass


def avro_payload(schema: Any, record: Any) -> bytes:
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return stream.getvalue()
