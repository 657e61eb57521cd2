import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3


class Front(ThreadingHTTPServer):
    """Stands before the real server, to see what leaves the agent and to inject faults.

    `intercept(path, forward)` gives `(status, body)`, or None to cut the connection.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = []
        self.restore()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def restore(self):
        self.intercept = lambda _path, forward: forward()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.bodies.append(body.decode())

        def forward():
            url = os.environ["LOOPGRID_TEMPORAL_URL"] + self.path
            headers = {"Authorization": self.headers["Authorization"]}
            response = urllib3.request(self.command, url, body=body or None, headers=headers, timeout=90)
            return response.status, response.data

        if answer := self.server.intercept(self.path, forward):
            with suppress(ConnectionError):
                self.send_response(answer[0])
                self.end_headers()
                self.wfile.write(answer[1])

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass
