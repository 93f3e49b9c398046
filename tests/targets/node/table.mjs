// The case "imports" of leaks.js imports this again and again.
export const table = new Array(20480).fill(1);
