// A server that keeps 100,000 bytes for each request to /leak, and answers with their number.
const kept = [];
const server = require("http").createServer((request, response) => {
  if (request.url === "/leak") kept.push(Buffer.alloc(100000, 1));
  response.end(String(kept.length));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(JSON.stringify({port: server.address().port})));
