/* Links within the page, and the browser's history: Back undoes a zoom or a link. */
/* global element */
/* exported flames, saveView, navigate, link, followHistory */

/** The flame graphs, by the id of their section. */
const flames = {};
/* An entry of the history cannot hold an element, so it holds a place in this list. */
const focused = [];
/* A file that was written anew keeps its history, but its nodes have other numbers. */
let edition;

/** Stores the view in the current entry of the history. */
function saveView() {
    history.replaceState({
        edition, scroll: scrollY, focus: focused.push(document.activeElement) - 1,
        views: Object.entries(flames).map(([id, graph]) => [id, graph.view()]),
    }, "");
}

function restoreView(state) {
    if (!state || state.edition !== edition)
        return false;
    state.views.forEach(([id, view]) => flames[id].restore(view));
    return true;
}

/** Makes a change that Back can undo. With `id`, the address then names that section. */
function navigate(change, id) {
    saveView();
    history.pushState(null, "", id && `${location.href.split("#")[0]}#${id}`);
    change();
    saveView();
}

/** A link to a section. With `node`, it shows that frame of the section's graph. */
function link(label, id, node) {
    const made = Object.assign(element("a", label), {href: `#${id}`});
    const follow = () => {
        const section = document.getElementById(id), graph = node !== undefined && flames[id];
        if (graph) {
            (graph.element.closest("details") || {}).open = true;
            graph.show(node);
        }
        section.scrollIntoView();
        (graph ? graph.canvas : section).focus({preventScroll: true});
    };
    made.addEventListener("click", event => {
        if (event.ctrlKey || event.metaKey || event.shiftKey)
            return;
        event.preventDefault();
        navigate(follow, id);
    });
    return made;
}

/** Call it once the page is built. `stamp` tells this report from others. */
function followHistory(stamp) {
    edition = stamp;
    restoreView(history.state);
    addEventListener("popstate", ({state}) => {
        if (!restoreView(state))
            return;
        scrollTo(0, state.scroll);
        (focused[state.focus] || document.body).focus({preventScroll: true});
    });
}
