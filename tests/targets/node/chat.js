// A healthy Fastify server with 50 WebSockets, in a process that has also run eslint.
"use strict";
const {once} = require("events");
const {Linter} = require("eslint");
const app = require("fastify")();
const {WebSocket, WebSocketServer} = require("ws");

async function talk(url) {
  const client = new WebSocket(url.replace("http", "ws"));
  await once(client, "open");
  client.send("x".repeat(5000));
  await once(client, "message");
}

async function main() {
  new Linter().verify(require("fs").readFileSync(__filename, "utf8"),
                      {env: {es2020: true}, rules: {"no-unused-vars": "error"}});
  app.get("/", async () => Array.from({length: 100}, (_, id) => ({id, name: `item ${id}`})));
  const url = await app.listen({port: 0, host: "127.0.0.1"});
  new WebSocketServer({server: app.server})
    .on("connection", socket => socket.on("message", message => socket.send(message)));
  for (let i = 0; i < 500; i++) await (await fetch(url)).text();
  for (let i = 0; i < 50; i++) await talk(url);
  console.log("ready");
}

// A line on the input is empty, or a path for a heap snapshot.
process.stdin.on("data", line => {
  if (String(line).trim()) require("v8").writeHeapSnapshot(String(line).trim());
  console.log(require("v8").getHeapStatistics().used_heap_size);
});
main();
