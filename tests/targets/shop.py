"""A server that keeps 100,000 bytes for each request to /leak, and answers with their number."""
import http.server
import json

ROWS = [{"id": i, "name": f"user-{i}"} for i in range(100000)]
KEPT = []


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.path == "/leak":
            KEPT.append(self.path.encode() * 20000)
        body = b"%d" % len(KEPT)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(json.dumps({"port": server.server_port}), flush=True)
server.serve_forever()
