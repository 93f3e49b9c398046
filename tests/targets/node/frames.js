// Waits in nested functions. With "optimised", V8 first compiles them into one.
const word = new Int32Array(new SharedArrayBuffer(4));
const backlog = Array.from({length: 1500}, () => new Array(2048).fill(1));

function leaf(value) {
  Atomics.wait(word, 0, value);
  return value + 1;
}

function branch(value) {
  const result = leaf(value);
  return result + 1;
}

function trunk(value) {
  const result = branch(value);
  return result + 1;
}

function run() {
  const local = Array.from({length: 1000}, () => new Array(2048).fill(1));
  if (process.argv[2] === "optimised") {
    const call = new Function("f", "[...arguments].forEach(f => %PrepareFunctionForOptimization(f));" +
                              "f(1); f(1); %OptimizeFunctionOnNextCall(f); f(1)");
    call(trunk, branch, leaf);
  }
  console.log("ready");
  trunk(0);
  return [local, backlog];
}

run();
