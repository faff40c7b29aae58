"""Serves the page on loopback. An open page asks every second whether the logs have changed."""

import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import urlsplit

from movielens_assets.signals.loading import Loader
from movielens_assets.signals.page import TITLE, page_around, page_data

_LOOPBACK_NAMES = {"127.0.0.1", "localhost", "[::1]"}


class SignalsServer(ThreadingHTTPServer):
    def __init__(self, loader: Loader, x: str | None = None, port: int = 0) -> None:
        self._loader, self._x = loader, x
        self._lock = threading.Lock()
        self._latest = secrets.token_hex(8), page_data(loader.groups, self._x)
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would look up the host's name in DNS

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is no error
            super().handle_error(request, client_address)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}/"

    def latest(self) -> tuple[str, str]:
        """A version, and the page's data as the files are now."""
        with self._lock:
            if self._loader.refresh():
                self._latest = secrets.token_hex(8), page_data(self._loader.groups, self._x)
            return self._latest


class _Handler(BaseHTTPRequestHandler):
    server: SignalsServer

    def do_GET(self) -> None:
        # Another site can point its own name at loopback. Any port will do, as SSH may forward another.
        host = self.headers.get("Host", "").lower()
        if host not in _LOOPBACK_NAMES and host.rpartition(":")[0] not in _LOOPBACK_NAMES:
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", "Open this page as localhost.")
        url = urlsplit(self.path)
        if url.path == "/alive":  # answers at once, even while long logs are being read
            return self._send(HTTPStatus.OK, "text/plain", "")
        if url.path not in ("/", "/data"):
            return self._send(HTTPStatus.NOT_FOUND, "text/plain", "Not found.")
        version, data = self.server.latest()
        if url.path == "/":
            return self._send(HTTPStatus.OK, "text/html", page_around(data, TITLE, version))
        newer = "null" if url.query == version else data
        return self._send(HTTPStatus.OK, "application/json", f'{{"version":"{version}","data":{newer}}}')

    def _send(self, status: HTTPStatus, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response_only(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal is for warnings about logs."""
