/* Names that are too long to show. A C++ template's name can have thousands of characters. */
/* global element */
/* exported shorten, brief */

const LONGEST_ARGUMENTS = 48, LONGEST_WORD = 160;

/** Splits a text so that each odd piece is the inside of an outermost list of arguments. */
function splitAtArguments(text, least) {
    const open = {"<": [], "(": []}, lists = [];
    for (const {0: sign, index} of text.matchAll(/->|operator(<<?|>>?|\(\))|[<>()]/g)) {
        if (open[sign])
            open[sign].push(index + 1);
        const start = sign === ">" ? open["<"].pop() : sign === ")" && open["("].pop();
        /* Arguments follow a name. Other brackets are a remark, or Rust's `<T as Trait>`. */
        if (start > 1 && /[\w>)]/.test(text[start - 2]) && index - start >= least) {
            while (lists.length && lists[lists.length - 1][1] > start)
                lists.pop();
            lists.push([start, index]);
        }
    }
    return [0, ...lists.flat()].map((start, at, all) => text.slice(start, all[at + 1]));
}

/** Shortens a name until it fits. Drops arguments, the module, then packages and namespaces. */
function shorten(name, room) {
    if (name.length > room)
        name = splitAtArguments(name, 2).map((piece, at) => at % 2 ? "\u2026" : piece).join("");
    for (const pattern of [/\(\u2026?\)( const)?$/, /^[^ !]+!(?=\w)/, /^([a-z_]\w*\.)+(?=[A-Z])/,
        /^(\w+::)+(?=\w+(<\u2026>)?::)/, /^(\w+::)+/])
        name = name.length > room ? name.replace(pattern, "") : name;
    return name.length > room ? `${name.slice(0, room - 1)}\u2026` : name;
}

/** An ellipsis that opens on request. The text is still there, so a copied command is whole. */
function elided(text) {
    const made = Object.assign(element("span.elided", element("span", text)),
        {tabIndex: 0, title: "Show or hide the rest of the name"});
    made.setAttribute("role", "button");
    made.setAttribute("aria-expanded", false);
    const toggle = event => {
        event.preventDefault();
        made.setAttribute("aria-expanded", made.classList.toggle("open"));
    };
    made.addEventListener("click", event => getSelection().isCollapsed && toggle(event));
    made.addEventListener("keydown", event => ["Enter", " "].includes(event.key) && toggle(event));
    return made;
}

/** The text as children for `element`, with the middle of its long names folded away. */
function brief(text) {
    const half = LONGEST_WORD / 2, middle = new RegExp(`(\\S{${half}})(\\S{20,})(\\S{${half}})`);
    return splitAtArguments(text, LONGEST_ARGUMENTS).map((piece, at) => at % 2 ? elided(piece) :
        piece.split(middle).map((part, place) => place % 4 === 2 ? elided(part) : part));
}
