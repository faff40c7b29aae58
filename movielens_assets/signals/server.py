"""This module serves the page on loopback. An open page asks every second whether the logs have changed."""

import secrets
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import urlsplit

from movielens_assets.signals.loading import Loader
from movielens_assets.signals.page import TITLE, fill_template
from movielens_assets.signals.page_data import page_data
from movielens_assets.signals.ranking import RankingOptions

_LOOPBACK_NAMES = {"127.0.0.1", "localhost", "[::1]"}


class SignalsServer(ThreadingHTTPServer):
    """This server shows the logs that a loader follows.

    Args:
        loader: The loader, which is refreshed on each request for data.
        x: The axis on which the page opens, or None for the default.
        port: The port on 127.0.0.1, or 0 for a free one.
        ranking: The ranking on which the page opens.
    """

    def __init__(
        self, loader: Loader, x: str | None = None, port: int = 0, ranking: RankingOptions | None = None
    ) -> None:
        self._loader = loader
        self._x = x
        self._ranking = ranking
        self._colour_numbers: dict[str, int] = {}
        self._lock = threading.Lock()
        self._latest = self._encode_groups()
        super().__init__(("127.0.0.1", port), _Handler)

    def server_bind(self) -> None:
        """Bind the socket. `HTTPServer` would also look up the host's name in DNS."""
        TCPServer.server_bind(self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Report an error, unless the user only closed the tab."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    @property
    def url(self) -> str:
        """The address of the page."""
        return f"http://127.0.0.1:{self.server_address[1]}/"

    def latest(self) -> tuple[str, str]:
        """Return a version, and the page's data as the files are now."""
        with self._lock:
            if self._loader.refresh():
                self._latest = self._encode_groups()
            return self._latest

    def _encode_groups(self) -> tuple[str, str]:
        """Return a new version, and the page's data for the loader's groups."""
        # Groups are numbered as they appear, so that each keeps its colour in every tab and after a reload.
        for group in self._loader.groups:
            self._colour_numbers.setdefault(group.name, len(self._colour_numbers))
        data = page_data(self._loader.groups, self._x, self._ranking, self._colour_numbers)
        return secrets.token_hex(8), data


class _Handler(BaseHTTPRequestHandler):
    """This answers the requests for `/`, `/data?<version>` and `/alive`."""

    server: SignalsServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._is_addressed_to_loopback():
            self._send(HTTPStatus.FORBIDDEN, "text/plain", "Open this page as localhost.")
        elif url.path == "/alive":  # This is answered at once, even while long logs are being read.
            self._send(HTTPStatus.OK, "text/plain", "")
        elif url.path == "/":
            version, data = self.server.latest()
            self._send(HTTPStatus.OK, "text/html", fill_template(data, TITLE, version))
        elif url.path == "/data":
            version, data = self.server.latest()
            newer = "null" if url.query == version else data
            self._send(HTTPStatus.OK, "application/json", f'{{"version":"{version}","data":{newer}}}')
        else:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", "Not found.")

    def _is_addressed_to_loopback(self) -> bool:
        """Check the request's host, because another site can point its own name at loopback.

        Any port will do, as SSH may forward another one.
        """
        host = self.headers.get("Host", "").lower()
        return host in _LOOPBACK_NAMES or host.rpartition(":")[0] in _LOOPBACK_NAMES

    def _send(self, status: HTTPStatus, content_type: str, text: str) -> None:
        """Send a whole response."""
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
        """Log nothing, so that the terminal shows only the warnings about training logs."""
