// The case "reload" of leaks.js loads this again and again.
const table = new Array(20480).fill(1);
exports.lookUp = index => table[index];
