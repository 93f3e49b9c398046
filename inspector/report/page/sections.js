/* The page's sections. Each part of the data is like the JSON of the command that made it. */
/* global printable, size, change, countOf, percent, duration, element, prose, swatch, bar, table,
   folded, Tree, FlameGraph */

const {parts, graphs} = JSON.parse(document.getElementById("data").textContent);
const {why} = parts;
const flames = {};

const FIRST_ROWS = 6, FIRST_FINDINGS = 5, MEBIBYTE = 1 << 20;
const LEDGER_LABELS = {
    "malloc-used": "malloc, in use", "malloc-free": "malloc, free", "thread-stack": "thread stacks",
    "file": "mapped files", "shared": "shared memory", "anonymous": "other anonymous",
    "java-heap": "Java heap", "jvm-code": "JVM code cache", "jvm-metaspace": "JVM metaspace",
    "jvm-gc": "JVM GC tables", "jvm-other": "JVM, other", "recorder": "whymem's recorder",
};

function section(id, title, lead, ...children) {
    return Object.assign(element("section", element("h2", title),
        lead && element("p.faint", prose(lead)), children), {id});
}

function link(label, id) {
    return Object.assign(element("a", label), {href: `#${id}`});
}

function sentence(text) {
    return `${text[0] === "`" ? text : text[0].toUpperCase() + text.slice(1)}.`;
}

function largest(numbers) {
    return numbers.reduce((most, number) => Math.max(most, number), 1);
}

/** Heaviest first, with the rows that hardly matter folded away. */
function longTable(columns, all, weigh, noun) {
    const rows = [...all].sort((left, right) => weigh(right) - weigh(left));
    const shown =
        rows.filter((row, index) => index < FIRST_ROWS && weigh(row) >= weigh(rows[0]) / 200);
    const rest = rows.slice(shown.length);
    return rest.length < 2 ? table(columns, rows) : [table(columns, shown),
        folded(countOf(rest.length, `smaller ${noun}`), () => table(columns, rest))];
}

function flame(name, title, rootName, labels) {
    if (!graphs[name] || !graphs[name].samples.length)
        return null;
    const tree = new Tree(graphs[name], rootName);
    flames[name] = new FlameGraph(tree, title, labels);
    return flames[name].element;
}

function frameText(frame) {
    const place = frame.module && frame.offset ? `${frame.module}+${frame.offset}` : frame.address;
    return (frame.function || place || "(unknown code)") +
        (frame.file && frame.line ? ` at ${frame.file}:${frame.line}` : "");
}

function stack({frames, complete}) {
    return element("ol.frames",
        frames.filter(frame => !frame.hidden).map(frame => element("li",
            frame.after_gap && element("div.faint", "(frames are missing here)"), frameText(frame),
            frame.function && frame.module && element("span.faint", ` ${frame.module}`))),
        !complete && element("li.faint", "(cut)"));
}

function warnings() {
    const all = new Set(Object.values(parts).flatMap(part => part.warnings || []));
    return all.size && section("warnings", "Warnings", null,
        element("ul", [...all].map(warning => element("li", prose(`${warning}.`)))));
}

function crash() {
    const {signal, tid, address, description, clues} = why.crash;
    return section("crash", "Crash", `Ended by ${signal} in thread ${tid}.`,
        address && element("p", `The fault was at ${address}, ${description}.`),
        clues.map(clue => element("p", clue)), stack(why.crash));
}

/** Without a limit a cgroup kills nothing, and is left out. */
function cgroup(group) {
    const limit = group.limit_bytes || group.throttle_bytes;
    const pieces = [
        ["malloc-used", group.process_bytes, "this process"],
        ["anonymous", group.other_processes_bytes, "other processes"],
        ["shared", group.tmpfs_bytes, "tmpfs and shared"],
        ["file", group.page_cache_bytes, "page cache"],
        ["thread-stack", group.kernel_bytes, "kernel"],
        ["unused", limit - group.bytes, "still free"],
    ].filter(([, bytes]) => bytes > 0);
    return limit && section("cgroup", "Its cgroup",
        `${size(group.bytes)} of its ${group.limit_bytes ? "limit" : "`memory.high`"} of ` +
        size(limit) + (group.oom_kills ? `, after ${countOf(group.oom_kills, "OOM kill")}.` : "."),
        bar(pieces, Math.max(limit, group.bytes), "div.bar.tall"),
        element("div.legend", pieces.map(([kind, bytes, label]) =>
            swatch(kind, [`${label} `, element("b", size(bytes))]))),
        group.advice && element("p", prose(group.advice)));
}

function ledger() {
    const {bytes, huge_bytes: huge, swapped_bytes: swapped} = why.total;
    const pieces = Object.entries(why.ledger).sort((left, right) => right[1] - left[1])
        .map(([kind, resident]) => [kind, resident, LEDGER_LABELS[kind] || kind]);
    return section("ledger", why.process.has_residency ? "Resident" : "In the core", null,
        element("p.figure", size(bytes)), bar(pieces, bytes, "div.bar.tall"),
        table([
            ["Kind", ([kind, , label]) => swatch(kind, label)],
            ["Size", ([, resident]) => size(resident), "number"],
            ["Share", ([, resident]) => percent(resident, bytes), "number"],
        ], pieces.filter(([, resident]) => resident > 0)),
        huge && element("p.faint", `${size(huge)} of it is in huge pages.`),
        swapped && element("p.faint", `${size(swapped)} more is in swap.`));
}

/** A link that zooms the owners' graph to the finding's owner. The graph uses the path's label. */
function ownerLink({owner, path}) {
    const graph = flames.owners, name = printable(path[0] || owner);
    const node =
        graph && graph.tree.children(0).find(each => graph.tree.frameOf(each).name === name);
    if (!node)
        return null;
    const made = link("Show what it holds", "owners");
    made.addEventListener("click", () => {
        graph.zoom(graph.tree.weight[node] ? node : 0);
        setTimeout(() => graph.canvas.focus({preventScroll: true}));
    });
    return [" ", made];
}

function finding(row) {
    const leading = row.frames && row.frames[row.leading_frame];
    return element("li",
        element("h3", element(`span.verdict.${row.verdict}`, row.verdict.replace("-gc", " GC")),
            `${size(row.bytes)} `, prose(row.summary)),
        row.path.length > 1 && element("p.path",
            row.path.map((step, index) => [index && " \u203a ", element("code", step)])),
        element("p", row.detail && prose(row.detail), row.owner && ownerLink(row)),
        leading ? folded([`${size(row.site_bytes)} of it was allocated by `,
            element("code", frameText(leading))], () => stack(row)) :
            element("p.faint", "Next: ", prose(row.advice)));
}

/** A leak is worth showing even while it is small. */
function matters(bytes, isLost) {
    return bytes >= why.total.bytes / 100 || (isLost && bytes >= MEBIBYTE);
}

function findings() {
    const isShown = (row, index) =>
        !index || (index < FIRST_FINDINGS && matters(row.bytes, row.verdict === "lost"));
    const rest = why.rows.filter((row, index) => !isShown(row, index));
    const list = rows => element("ol.findings", rows.map(finding));
    return section("findings", "Findings", why.rows.length ? null : "There are none.",
        why.notes.map(note => element("p", prose(note))), list(why.rows.filter(isShown)),
        rest.length && folded(`${countOf(rest.length, "smaller finding")}, ` +
            `${size(rest.reduce((sum, row) => sum + row.bytes, 0))} in total`, () => list(rest)));
}

function growth() {
    const {total, seconds, rows} = parts.diff;
    const weigh = row => Math.abs(row.bytes), widest = largest(rows.map(weigh));
    const part = (by, heading) => element("div", longTable([
        [heading, row =>
            by === "kind" ? LEDGER_LABELS[row.name] || row.name : element("code", row.name)],
        ["Before", row => size(row.before_bytes), "number"],
        ["Growth", row => change(row.bytes), "number"],
        ["", row => bar([[row.bytes > 0 ? "grew" : "shrank", weigh(row)]], widest), "chart"],
    ], rows.filter(row => row.by === by && row.bytes), weigh, "change"));
    const sites = flame("grown", "growth", "all sites that grew", {bytes: "Growth"});
    return section("growth", "Growth",
        `Resident memory went from ${size(total.before_bytes)} to ${size(total.after_bytes)}` +
        (seconds ? ` in ${duration(seconds)}, ${change(total.bytes_per_second)} per second.` : "."),
        element("p.figure", change(total.bytes)),
        element("div.columns", part("owner", "Owner"), part("kind", "Kind")),
        sites && [element("h3", "The recorded code whose resident memory grew"), sites]);
}

function owners() {
    const {failure, total} = parts.owners;
    return section("owners", "Owners", failure ? sentence(failure) :
        `${size(total.bytes)} is held, in ${countOf(total.blocks, "block")}. Each root is above ` +
        "what it holds. Linked blocks form a list or a tree. An inner pointer points into the " +
        "middle of a block, which can happen by chance.",
    flame("owners", "owners", "all owners"));
}

function sites() {
    const {failure, total, seconds, sample_bytes: sample} = parts.sites;
    if (failure)
        return section("sites", "Allocation sites", sentence(failure));
    const summary = ({rows = []}, heading) => rows.length && element("div", longTable([
        [heading, row => element("code", row.name)],
        ["Allocated", row => size(row.bytes), "number"],
        ["Resident", row => size(row.resident_bytes), "number"],
        ["", row => bar([["malloc-used", row.resident_bytes]], total.resident_bytes), "chart"],
    ], rows, row => row.resident_bytes, "row"));
    return section("sites", "Allocation sites",
        `${size(total.bytes)} in ${countOf(total.blocks, "block")} was allocated in the last ` +
        `${duration(seconds)} and is still in use. Callers are above what they call.` +
        (sample ? ` These are estimates, from one sample per ${size(sample)}. ` +
            `The total is within ${size(total.margin_bytes)}.` : ""),
        element("div.columns", summary(parts.functions, "Function"),
            summary(parts.libraries, "Library")),
        flame("sites", "allocation sites", "all recorded memory"));
}

function leaks() {
    const graph = flame("leaks", "lost blocks", "all blocks with no owner");
    if (!graph)
        return null;
    const {total} = parts.leaks, isProven = total.blocks !== null;
    const bytes = isProven ? total.bytes : total.unexplained_bytes;
    const blocks = countOf(isProven ? total.blocks : total.unexplained_blocks, "block");
    return section("leaks", isProven ? "Lost blocks" : "Unexplained blocks",
        `No pointer was found to ${size(bytes)} in ${blocks}. ` + (isProven ?
            "They are grouped by allocation stack if recorded, and otherwise by type or size." :
            "This may not be a leak: see the warnings."),
        matters(bytes, true) ? graph : folded("Show these blocks", () => graph));
}

function arenas() {
    const {failure, total, rows} = parts.heap;
    if (failure)
        return section("arenas", "Arenas", sentence(failure));
    const whole = row => row.bytes + row.free_bytes, widest = largest(rows.map(whole));
    const pieces = row => [["malloc-used", row.bytes, "in use"],
        ["malloc-free", row.free_resident_bytes, "free but resident"],
        ["unused", row.free_bytes - row.free_resident_bytes, "free, not resident"]];
    const sizes = Object.entries({
        "In use": "bytes", "Free": "free_bytes", "Free resident": "free_resident_bytes",
        "Trimmable": "trimmable_bytes",
    }).map(([heading, key]) => [heading, row => size(row[key]), "number"]);
    return section("arenas", "Arenas",
        `${size(total.bytes)} is in use. ${size(total.free_bytes)} is free, of which ` +
        `${size(total.free_resident_bytes)} is resident; \`malloc_trim\` would give back ` +
        `${size(total.trimmable_bytes)}.`,
        longTable([["Arena", row => row.name], ...sizes,
            [element("div.legend", pieces(total).map(([kind, , label]) => swatch(kind, label))),
                row => bar(pieces(row), widest), "chart"]],
        rows, whole, "arena"));
}

function heading() {
    const {process, jvm, capture} = why;
    const source = {process: "Captured", core: "Core from", saved: "Snapshot from"}[process.source];
    const facts = [
        jvm && `HotSpot ${jvm.version}${jvm.collector ? ` with ${jvm.collector}` : ""}`,
        process.allocator === "unknown" ? "unknown allocator" :
            `${process.allocator} ${process.allocator_version || ""}`,
        countOf(process.threads, "thread"), `${source} ${process.time.replace("T", " ")}`,
        capture.pause_ms > 0 && `paused for ${capture.pause_ms.toFixed(1)} ms`];
    return element("div",
        element("h1", process.name, element("small", `pid ${process.pid}`)),
        element("p.faint",
            capture.approximate && element("span.verdict.unexplained", "approximate"),
            facts.filter(Boolean).join(" \u00b7 ")));
}

/** The theme follows the system's setting until the button is pressed. */
function themeButton() {
    const button = element("button"), system = matchMedia("(prefers-color-scheme: dark)");
    const {dataset} = document.documentElement;
    const setDark = isDark => {
        dataset.theme = isDark ? "dark" : "light";
        button.textContent = isDark ? "Light" : "Dark";
        Object.values(flames).forEach(graph => graph.draw());
    };
    button.addEventListener("click", () => setDark(dataset.theme !== "dark"));
    system.addEventListener("change", () => setDark(system.matches));
    setDark(system.matches);
    return button;
}

function showReport() {
    /* The findings link into the graph of owners, so the graphs are made first. */
    const details = [parts.diff && growth(), owners(), sites(), leaks(), arenas()].filter(Boolean);
    const text = document.getElementById("text");
    text.open = false;
    text.before(...[warnings(), why.crash && crash(),
        element("div.overview", ledger(), findings()), why.cgroup && cgroup(why.cgroup),
        ...details].filter(Boolean));
    document.getElementById("top").append(heading(), element("nav", details.map(each =>
        link(each.firstChild.textContent, each.id)), themeButton()));
    document.title = printable(`${why.process.name} (pid ${why.process.pid}): whymem report`);
}

showReport();
