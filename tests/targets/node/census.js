// Has old, young, dead and weakly held objects. A line on the input is a path for a heap snapshot.
"use strict";
const v8 = require("v8");

class Old { constructor(i) { this.serial = i; this.name = `name${i}`; } }
class Young extends Old {}
class Dead { constructor() { this.filler = new Array(100).fill(0); } }
class Watched {}
class Value {}
class Orphan { constructor(key) { this.key = key; } }
class Link { constructor(next) { this.next = next; } }
function Legacy() {}
Legacy.prototype = {method() {}};

const many = (count, make) => Array.from({length: count}, (_, i) => make(i));
const olds = many(20000, i => new Old(i));
const legacies = new Set(many(700, () => new Legacy()));
const values = new WeakMap(olds.slice(0, 500).map(old => [old, new Value()]));
const label = "a string to find";
let list = null;
for (let i = 0; i < 900; i++) list = new Link(list);
gc();
gc();

const youngs = many(3000, i => new Young(i));
const watchers = many(300, () => new WeakRef(new Watched()));
// Each of these values keeps its own key, and nothing else does.
many(400, () => ({})).forEach(key => values.set(key, new Orphan(key)));
let dropped = [many(7000, () => new Dead()), many(12, () => Buffer.alloc(1 << 20, 1))];

process.stdin.on("data", line => {
  v8.writeHeapSnapshot(String(line).trim());
  console.log([olds, legacies, values, label, list, youngs, watchers, dropped].length);
});
setTimeout(() => {
  process.stdout.write("");
  const {used_heap_size: used} = v8.getHeapStatistics();
  dropped = null;
  console.log(JSON.stringify({used}));
}, 1);
