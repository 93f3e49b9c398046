// An Express server that keeps each request to /leak, and answers with their number.
"use strict";
const express = require("express");

const app = express();
const audit = [];

app.get("/leak", (request, response) => {
  request.report = new Array(4096).fill(audit.length);
  audit.push({request, at: Date.now()});
  response.send(String(audit.length));
});
app.get("/", (request, response) => {
  const page = Array.from({length: 100}, (_, id) => ({id, name: `item ${id}`}));
  response.send(`${audit.length} ${JSON.stringify(page)}`);
});

const server = app.listen(0, "127.0.0.1", () => {
  console.log(JSON.stringify({port: server.address().port}));
});
server.keepAliveTimeout = 0;
