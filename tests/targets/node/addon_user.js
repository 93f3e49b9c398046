// Misuses the addon that the first argument names. Each fault keeps about 16 MiB.
"use strict";
const addon = {exports: {}};
process.dlopen(addon, process.argv[2]);
const {keep, wrap, lose, stash, hide} = addon.exports;

class Callback { constructor() { this.state = new Array(2048).fill(1); } }
class Image {}

const images = [], stashes = [];
for (let i = 0; i < 1000; i++) {
  keep(new Callback());
  images.push(wrap(new Image()));
  lose();
  stashes.push(stash());
}
process.on("exit", () => [images, stashes]);
hide(() => Array.from({length: 1000}, () => new Array(2048).fill(1)));
