"""A Hugging Face hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "1" * 40


class ModelHub(ThreadingHTTPServer):
    """`repositories` maps names to files. Any other name is refused. No byte of a file past `breaks_at` is sent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.downloads = []
        self.breaks_at = None
        self.honours_ranges = True
        self.corrupts = False
        self.is_down = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        path = self.path.partition("?")[0].removeprefix("/api/models")
        repository, _, name = path[1:].partition(f"/resolve/{COMMIT}/")
        files = hub.repositories.get(repository)
        if hub.is_down or files is None:
            return self._send(503 if hub.is_down else 403, b"")
        if not name:
            siblings = [{"rfilename": name} for name in files]
            return self._send(200, json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings}).encode())
        content = files[name]
        headers = {"etag": f'"{hashlib.sha256(content).hexdigest()}"', "x-repo-commit": COMMIT}
        start = int(self.headers.get("range", "bytes=0-")[6:-1]) if hub.honours_ranges else 0
        if self.command == "GET":
            hub.downloads.append((name, start))
        content = content[::-1] if hub.corrupts else content
        return self._send(206 if start else 200, content[start : hub.breaks_at], len(content) - start, headers)

    do_HEAD = do_GET

    def _send(self, status, content, length=None, headers=None):
        self.send_response(status)
        for name, value in {"content-length": str(length or len(content)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass
