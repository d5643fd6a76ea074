"""A threaded HTTP server on loopback, for stand-ins of outside services."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Loopback:
    """Subclasses implement `handle(request, body)` and answer with `request.reply`."""

    address = "127.0.0.1"

    def __enter__(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                owner.handle(self, self.rfile.read(int(self.headers.get("content-length", 0))))

            do_GET = do_POST = do_HEAD = do_PUT = do_PATCH = do_DELETE = serve

            def handle(self):
                with suppress(ConnectionError):
                    super().handle()

            def reply(self, status, body, kind="application/json", headers=None):
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                if status != 204:
                    self.send_header("content-type", kind)
                self.send_header("content-length", str(len(data)))
                for name, value in (headers or {}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data if self.command != "HEAD" else b"")

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256
            block_on_close = False

        self._server = Server((self.address, 0), Handler)
        self.url = f"http://{self.address}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self._server.shutdown()
        self._server.server_close()
