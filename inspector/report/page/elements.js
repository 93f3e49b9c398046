/* Figures and elements. Text from the target reaches the page only as text nodes, through here. */
/* global brief */
/* exported printable, size, change, count, countOf, percent, duration, element, code, prose,
   swatch, bar, table, folded */

/** Control characters and direction overrides are written out, as whymem does in a terminal. */
function printable(text) {
    return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu,
        character => encodeURIComponent(character).replace(/%/g, "\\x").toLowerCase());
}

function size(bytes) {
    if (bytes === null)
        return "unknown";
    let value = bytes / 1024, prefix = 0;
    for (; value >= 1023.95; prefix++)
        value /= 1024;
    return bytes < 1024 ? `${bytes} B` : `${value.toFixed(1)} ${"KMGTPE"[prefix]}iB`;
}

function change(bytes) {
    return (bytes > 0 ? "+" : bytes < 0 ? "\u2212" : "") + size(Math.abs(bytes));
}

function count(number) {
    return number.toLocaleString("en-US");
}

function countOf(number, noun) {
    return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

function percent(part, whole) {
    const share = whole ? 100 * part / whole : 0;
    return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(1)}%`;
}

function duration(seconds) {
    const [length, unit] = [[86400, "days"], [3600, "h"], [60, "min"]]
        .find(([each]) => seconds >= 2 * each) || [1, "s"];
    return `${Number((seconds / length).toPrecision(3))} ${unit}`;
}

/** `tag` may end in classes, as "p.faint". Children are nodes, texts, lists of them, or falsy. */
function element(tag, ...children) {
    const [name, ...classes] = tag.split(".");
    const made = document.createElement(name);
    made.classList.add(...classes);
    for (const child of children.flat(Infinity).filter(Boolean))
        made.append(typeof child === "string" ? printable(child) : child);
    return made;
}

function code(text) {
    return element("code", brief(text));
}

/** A sentence of whymem's, which has commands between backquotes. */
function prose(text) {
    return text.split(/`([^`]*)`/).map((piece, index) => index % 2 ? code(piece) : brief(piece));
}

function swatch(kind, label) {
    return element("span", element(`span.swatch.kind.${kind}`), label);
}

/** Each piece is [kind, bytes, label], and `whole` is the bytes of the full width. */
function bar(pieces, whole, tag = "div.bar") {
    return element(tag, pieces.filter(piece => piece[1] > 0).map(([kind, bytes, label]) => {
        const piece = element(`span.kind.${kind}`);
        piece.style.width = `${100 * bytes / whole}%`;
        piece.title = label ? `${label}: ${size(bytes)}` : "";
        return piece;
    }));
}

/** Each column is [heading, a function from a row to its cell, the cell's class]. */
function table(columns, rows) {
    const cell = (tag, style, content) => element(style ? `${tag}.${style}` : tag, content);
    return element("table",
        element("tr", columns.map(([heading, , style]) => cell("th", style, heading))),
        rows.map(row =>
            element("tr", columns.map(([, make, style]) => cell("td", style, make(row))))));
}

/** What `make` gives is built when the reader first asks for it, since it may be long. */
function folded(label, make) {
    const details = element("details", element("summary", label));
    details.addEventListener("toggle", () => details.append(make()), {once: true});
    return details;
}
