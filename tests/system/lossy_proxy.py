"""A loopback proxy to a test's own Redis, which can lose the reply to a command that was carried out."""

import contextlib
import socket
import threading


class LossyProxy:
    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.lose_reply_to = None  # Bytes of a request; reset once its reply has been lost.
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, doomed = self._listener.accept()[0], threading.Event()
                server = socket.create_connection(("127.0.0.1", self._port))
                for relay in (self._requests, self._replies):
                    threading.Thread(target=relay, args=(client, server, doomed), daemon=True).start()

    def _requests(self, client, server, doomed):
        with contextlib.suppress(OSError), server:
            while data := client.recv(1 << 20):
                if self.lose_reply_to and self.lose_reply_to in data:
                    doomed.set()
                server.sendall(data)

    def _replies(self, client, server, doomed):
        with contextlib.suppress(OSError), client:
            while (data := server.recv(1 << 20)) and not doomed.is_set():
                client.sendall(data)
            if doomed.is_set():
                self.lose_reply_to = None
            client.shutdown(socket.SHUT_RDWR)
