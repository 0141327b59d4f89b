"""An HTTP server on loopback that receives alerts."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

SECRET = "s3cret-hook"


class Inbox(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.messages, self.down = [], False
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}"

    @property
    def titles(self):
        return [message["title"].removeprefix("Kiosko: ") for message in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.down:
            self.server.messages.append(message)
            self.send_response(200)
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def open_inbox():
    with Inbox() as inbox:
        Thread(target=inbox.serve_forever, args=(0.01,), daemon=True).start()
        yield inbox
        inbox.shutdown()
