"""A forking server: prefork.py WORKERS RECORDS. Each worker reads all of the master's records, and
then serves HTTP on loopback. A request for /leak makes the worker that serves it keep 16 MiB."""
import ctypes
import http.server
import json
import os
import signal
import sys

SET_DEATH_SIGNAL, SET_PTRACER = 1, 0x59616D61
records = ["%050d" % i for i in range(int(sys.argv[2]))]
uploads = []


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/leak"):
            uploads.extend(b"x" * (64 * 1024 + i % 2) for i in range(256 * int(self.path[6:] or 1)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % os.getpid())

    def log_message(self, *_):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
ready, announce = os.pipe()
workers = []
for _ in range(int(sys.argv[1])):
    workers.append(os.fork())
    if not workers[-1]:
        ctypes.CDLL(None).prctl(SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        ctypes.CDLL(None).prctl(SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)
        sum(len(record) for record in records)
        os.write(announce, b".")
        while True:
            server.process_request(*server.get_request())
    os.read(ready, 1)
print(json.dumps({"port": server.server_port, "workers": workers}), flush=True)
sys.stdin.read()
