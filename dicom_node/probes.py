"""The console's port: /healthz, /readyz and /metrics, which need no sign-in."""

import socket
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from dicom_node import metrics


def probe_server(host: str, port: int, unready: Callable[[], str | None]) -> ThreadingHTTPServer:
    """`unready` says why the node cannot take and analyze an image, if it cannot."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            status, kind, body = 200, "text/plain; charset=utf-8", b"ok\n"
            if path == "/metrics":
                kind, body = CONTENT_TYPE_LATEST, generate_latest(metrics.registry)
            elif path == "/readyz" and (why := unready()):
                status, body = 503, f"{why}\n".encode()
            elif path not in ("/healthz", "/readyz"):
                status, body = 404, b"This port serves /healthz, /readyz and /metrics.\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def server_bind(self) -> None:
            TCPServer.server_bind(self)  # HTTPServer's own asks the DNS for a name that is never used

        def handle_error(self, *_: Any) -> None:
            pass

    return Server((host, port), Handler)
