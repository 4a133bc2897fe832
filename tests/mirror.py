"""A stand-in for MXNet's repository, on the loopback interface."""

import contextlib
import hashlib
import http.server
import threading

import pytest

from mxlite._support import download


def sha1(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        fault = self.server.faults.pop() if self.server.faults else None
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:-1] if fault else content)
        if fault == "stall":
            with contextlib.suppress(OSError):
                self.rfile.read(1)  # Until the client hangs up.

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    """Serves `files` by path and lists `requests`. Each of `faults`, "cut" or "stall", spoils one reply."""
    with http.server.HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.faults = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("MXNET_GLUON_REPO", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "_PAUSE", 0)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
