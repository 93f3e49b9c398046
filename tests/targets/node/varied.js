// Has a few objects of many kinds, and waits in a function. It is the fuzzer's seed.
"use strict";
const {EventEmitter} = require("events");
const {MessageChannel} = require("worker_threads");

class Item extends EventEmitter {
  constructor(i) {
    super();
    this.on("change", () => i);
    this.parts = [new Map([[i, `${i}`.repeat(20).slice(1)]]), new Set([i / 3]), new WeakRef(this)];
    this.data = Buffer.alloc(100);
    this.timer = setTimeout(this.wait.bind(this), 1e9);
    this.waiting = this.wait();
    this.byKey = {[`key ${i}`]: new Proxy({}, {}), [Symbol("mark")]: BigInt(i)};
  }

  async wait() {
    await new Promise(resolve => { this.wake = resolve; });
  }
}

const items = Array.from({length: 200}, (_, i) => new Item(i));
const notes = new WeakMap(items.map(item => [item, {}]));
const channel = new MessageChannel();
items.forEach(() => channel.port1.postMessage("text"));
globalThis.kept = () => [items, notes, channel];
console.log("ready");
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
