"""Serve an ONNX model on this machine. POST a JSON object of its inputs by name, and get one of its outputs."""

import argparse
import contextlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import mxlite as mx

LARGEST_BODY = 16 << 20


class Handler(BaseHTTPRequestHandler):
    server: "Server"
    timeout = 10  # Seconds, so that a silent client does not keep a thread.

    def do_POST(self) -> None:
        try:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 < size <= LARGEST_BODY:
                raise ValueError(f"the body has {size} bytes, expected 1 to {LARGEST_BODY}")
            status, answer = HTTPStatus.OK, self.server.predict(json.loads(self.rfile.read(size)))
        except MemoryError as error:
            status, answer = HTTPStatus.SERVICE_UNAVAILABLE, {"error": str(error)}
        except (mx.MXNetError, ValueError, RecursionError) as error:
            status, answer = HTTPStatus.BAD_REQUEST, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


class Server(HTTPServer):
    """Its threads share one session, with no lock. They last, since a new thread would have to start new workers."""

    request_queue_size = 128

    def __init__(self, model: str, port: int, threads: int) -> None:
        self.session = mx.onnx.InferenceSession(model)
        self.pool = ThreadPoolExecutor(threads)
        super().__init__(("127.0.0.1", port), Handler)

    def predict(self, feeds: dict[str, Any]) -> dict[str, Any]:
        results = zip(self.session.get_outputs(), self.session.run(None, feeds), strict=True)
        return {output.name: values.tolist() for output, values in results}

    def process_request(self, request: Any, client_address: Any) -> None:
        self.pool.submit(self.answer, request, client_address)

    def answer(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except Exception:
            self.handle_error(request, client_address)
        finally:
            self.shutdown_request(request)

    def server_close(self) -> None:
        super().server_close()
        self.pool.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX file")
    parser.add_argument("--port", type=int, default=8000, help="or 0 for any that is free (default: 8000)")
    parser.add_argument("--threads", type=int, default=4, help="requests that are served at once (default: 4)")
    options = parser.parse_args()
    try:
        server = Server(options.model, options.port, options.threads)
    except (mx.MXNetError, OSError, ValueError, OverflowError) as error:
        sys.exit(str(error))
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
