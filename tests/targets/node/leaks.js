// Each named case keeps about 16 MiB, and as much again for each line on the input.
"use strict";
const {AsyncLocalStorage} = require("async_hooks");
const {EventEmitter} = require("events");
const net = require("net");
const {PassThrough} = require("stream");
const vm = require("vm");
const {MessageChannel, Worker} = require("worker_threads");
const zlib = require("zlib");

const COUNT = 1000;
let serial = 0;

// These take about 16 KiB.
const numbers = () => new Array(2048).fill(serial++);
const text = (size = 16384) => Buffer.alloc(size, `private${serial++} `).toString("latin1");

class Session {
  constructor() {
    this.history = numbers();
  }
}

class AdminSession extends Session {}

class Registry {
  static add(item) {
    (Registry.items = Registry.items || []).push(item);
  }
}

const sessions = new Map();
const byToken = {};
const fewTokens = {};
const members = new Set();
const bus = new EventEmitter();
const replies = new Map();
const details = new WeakMap();
const visitors = [];
const uploads = [];
const headers = [];
const prefixes = [];
const pages = [];
const sandboxes = [];
const compressors = [];
const contexts = [];
const storage = new AsyncLocalStorage();
const output = new PassThrough();
const {port1, port2} = new MessageChannel();
const engines = [];
const jobs = [];
const never = new Promise(() => {});
let latest = null;
let log = "";

function subscribe() {
  const payload = numbers();
  bus.on("reload", function onReload() { return payload; });
}

function poll() {
  const state = numbers();
  setInterval(function tick() { return state; }, 1e9);
}

async function ask() {
  const body = numbers();
  await new Promise(resolve => replies.set(serial, resolve));
  return body;
}

let wake = null;

async function serve() {
  const seen = [];
  for (;;) {
    for (let i = 0; i < COUNT; i++) seen.push(numbers());
    await new Promise(resolve => { wake = resolve; });
  }
}

// The closure that is kept uses nothing, but shares its variables with one that does.
function replace() {
  const previous = latest;
  const unused = () => previous;
  latest = {filler: numbers(), method() {}};
  return unused.length;
}

function makeStore() {
  const entries = [];
  return item => entries.push(item);
}

const store = makeStore();

function onConnection(socket) {
  const received = Array.from({length: 20}, numbers);
  socket.on("data", chunk => received.push(chunk));
}

const often = (step, count = COUNT) => () => {
  for (let i = 0; i < count; i++) step();
};

const cases = {
  map: often(() => sessions.set(`private${serial}`, new AdminSession())),
  dictionary: often(() => { byToken[`private${serial}`] = numbers(); }),
  fast: often(() => { fewTokens[`private${serial}`] = Array.from({length: 250}, numbers); }, 4),
  set: often(() => members.add(text())),
  listeners: often(subscribe),
  process: often(() => {
    const farewell = numbers();
    process.on("SIGHUP", () => farewell);
  }),
  timers: often(poll),
  awaiting: often(ask),
  loop: () => void (wake || serve)(),
  race: often(() => Promise.race([never, Promise.resolve(numbers())])),
  chain: often(replace),
  closure: often(() => store(numbers())),
  statics: often(() => Registry.add(numbers())),
  global: often(() => (globalThis.backlog = globalThis.backlog || []).push(numbers())),
  exported: often(() => (exports.queue = exports.queue || []).push(numbers())),
  weakmap: often(() => {
    visitors.push({});
    details.set(visitors[visitors.length - 1], numbers());
  }),
  buffers: often(() => uploads.push({body: Buffer.alloc(16384, 1)})),
  stream: often(() => output.write(text())),
  port: often(() => port1.postMessage(text())),
  wasm: often(() => {
    engines.push(new WebAssembly.Memory({initial: 256}));
    new Uint8Array(engines[engines.length - 1].buffer).fill(1);
  }, 1),
  jobs: often(() => {
    const input = numbers();
    jobs.push(new EventEmitter().on("done", () => input));
  }),
  pool: often(() => {
    headers.push(Buffer.from("private"));
    for (let i = 0; i < Buffer.poolSize / 2048; i++) Buffer.allocUnsafe(2048).fill(1);
  }, 16 * 1024 * 1024 / Buffer.poolSize),
  slices: often(() => prefixes.push(text().slice(0, 40))),
  concatenation: often(() => { log += text(); }),
  external: often(() => pages.push(text(2 << 20)), 8),
  vm: often(() => {
    sandboxes.push(vm.createContext({}));
    vm.runInContext("let table = new Array(40000).fill(1)", sandboxes[sandboxes.length - 1]);
  }, 40),
  zlib: often(() => {
    compressors.push(zlib.createDeflate());
    compressors[compressors.length - 1].write(text(200));
  }, 150),
  storage: often(() => storage.run({user: numbers()}, () => {
    contexts.push(setTimeout(() => {}, 1e9));
  })),
  reload: often(() => {
    require("./plugin.js");
    delete require.cache[require.resolve("./plugin.js")];
  }, 100),
  sockets: () => new Promise(done => {
    let left = 50;
    const server = net.createServer(socket => {
      onConnection(socket);
      if (!--left) done();
    });
    server.listen(0, "127.0.0.1", often(() => net.connect(server.address().port, "127.0.0.1"), left));
  }),
  worker: () => new Promise(done => new Worker(require.resolve("./job.js")).once("message", done)),
  module: async () => (await import("./module.mjs")).grow(),
  workers: () => Promise.all(Array.from({length: 10}, () => new Promise(done => {
    new Worker("setInterval(() => {}, 1e9)", {eval: true}).once("online", done);
  }))),
  imports: async () => {
    for (let i = 0; i < 100; i++) await import(`./table.mjs?${serial++}`);
  },
  size: () => [log.length, port2],
};

async function grow() {
  for (const name of process.argv.slice(2)) await cases[name]();
  gc();
  setTimeout(() => console.log("grown", 16 << 20), 20);
}

bus.setMaxListeners(0);
process.setMaxListeners(0);
process.stdin.on("data", grow);
grow();
