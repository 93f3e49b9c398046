// Keeps the given number of objects. A line on the input is a path for a heap snapshot.
"use strict";
class Order {
  constructor(i) {
    this.customer = `id-${i}`;
    this.lines = [i, i + 1];
    this.address = {zip: i};
  }
}

// Each order is five objects: itself, a string, an array with its elements, and an address.
const orders = new Map();
for (let i = 0; i < process.argv[2] / 5; i++) orders.set(i, new Order(i));
process.stdin.on("data", line => {
  require("v8").writeHeapSnapshot(String(line).trim());
  console.log(orders.size);
});
console.log("ready");
