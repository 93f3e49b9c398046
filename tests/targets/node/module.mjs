// An ES module keeps one variable in its context, and one that it exports in a cell.
export const published = [];
const drafts = [];

export function grow() {
  for (let i = 0; i < 1000; i++) {
    published.push(new Array(2048).fill(i));
    drafts.push(new Array(2048).fill(i));
  }
}
