/* The findings of `why`, each with a link to the part of the page that shows its memory. */
/* global parts, why, flames, printable, size, countOf, element, code, prose, folded, section, link,
   matters, frameText, stack */
/* exported findings */

const FIRST_FINDINGS = 5;

/**
 * A link to a root of a graph, if that has most of the finding's memory. A global's own data, for
 * one, is not among the blocks that it holds.
 */
function rootLink(label, id, name, bytes) {
    const tree = flames[id] && flames[id].tree;
    const node = tree && tree.children(0).find(each => tree.frameOf(each).name === printable(name));
    return node && 2 * tree.resident[node] >= bytes && link(label, id, node);
}

function findingLink({verdict, kind, owner, path, bytes, resident, unshared}) {
    if (unshared)
        return link("Show the processes", "processes");
    if (!resident)
        return null;
    if (kind === "malloc-free")
        return parts.heap && !parts.heap.failure && link("Show the arenas", "arenas");
    if (kind === "thread-stack")
        return owner && rootLink("Show where the threads are", "threads", owner, bytes);
    /* The graph of owners has the path's label, which for threads is not the owner's name. */
    if (owner)
        return rootLink("Show what it holds", "owners", path[0] || owner, bytes);
    const isUnreached = flames.leaks && kind === "malloc-used" &&
        verdict === (parts.leaks.total.blocks === null ? "unexplained" : "lost");
    return isUnreached && link("Show these blocks", "leaks", 0);
}

function finding(row) {
    const leading = row.frames && row.frames[row.leading_frame], more = findingLink(row);
    return element("li",
        element("h3", element(`span.verdict.${row.verdict}`, row.verdict.replace("-gc", " GC")),
            `${size(row.bytes)} `, prose(row.summary)),
        row.path.length > 1 && element("p.path",
            row.path.map((step, index) => [index && " \u203a ", code(step)])),
        (row.detail || more) && element("p", row.detail && [prose(row.detail), " "], more),
        leading && folded([`${size(row.site_bytes)} of it was allocated by `,
            element("code", frameText(leading))], () => stack(row)),
        row.advice && element("p.advice.faint",
            !row.advice.startsWith("Nothing to do") && "Next: ", prose(row.advice)));
}

function findings() {
    const isShown = (row, index) =>
        !index || (index < FIRST_FINDINGS && matters(row.bytes, false)) ||
        (row.verdict === "lost" && matters(row.bytes, true));
    const rest = why.rows.filter((row, index) => !isShown(row, index));
    const list = rows => element("ol.findings", rows.map(finding));
    return section("findings", "Findings", why.rows.length ? null : "There are none.",
        why.notes.map(note => element("p", prose(note))), list(why.rows.filter(isShown)),
        rest.length && folded(`${countOf(rest.length, "smaller finding")}, ` +
            `${size(rest.reduce((sum, row) => sum + row.bytes, 0))} in total`, () => list(rest)));
}
