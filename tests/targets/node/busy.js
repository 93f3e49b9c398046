// Keeps 20,000 sessions of 1 KiB, while it makes garbage of every kind and has it collected.
"use strict";
const zlib = require("zlib");

class Session { constructor(i) { this.history = new Array(128).fill(i); } }

const sessions = new Map();
const notes = new WeakMap();
let recent = [], round = 0;
for (let i = 0; i < 20000; i++) sessions.set(i, new Session(i));

function work() {
  round++;
  // Replacing sessions leaves holes in old pages, and gives the scavenger work.
  for (let i = round % 7; i < 20000; i += 7) {
    sessions.set(i, new Session(i));
    if (i % 16 === 0) notes.set(sessions.get(i), {round});
  }
  recent = [new Array(40000).fill({}), "x".repeat(300000).toUpperCase(), Buffer.alloc(100000, 1)];
  zlib.deflate(recent[2], () => {});
  // Before Node.js 22, any argument asks for a minor collection.
  if (process.argv[2] === "major") gc();
  if (process.argv[2] === "minor") gc({type: "minor"});
  setImmediate(work);
}

console.log("ready");
work();
