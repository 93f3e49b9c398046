// A worker that keeps 16 MiB.
const {parentPort} = require("worker_threads");

const results = Array.from({length: 1000}, () => new Array(2048).fill(1));
parentPort.on("message", () => results.length);
parentPort.postMessage("ready");
