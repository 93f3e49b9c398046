/* The page's sections. Each part of the data is like the JSON of the command that made it. */
/* global printable, size, change, countOf, percent, duration, element, code, prose, brief, swatch,
   bar, table, folded, Tree, FlameGraph, flames, link, followHistory, findings */
/* exported matters, frameText, stack */

const data = document.getElementById("data").textContent;
const {parts, graphs} = JSON.parse(data);
const {why} = parts;

const FIRST_ROWS = 6, MEBIBYTE = 1 << 20;
const LEDGER_LABELS = {
    "malloc-used": "malloc, in use", "malloc-free": "malloc, free", "thread-stack": "thread stacks",
    "file": "mapped files", "shared": "shared memory", "anonymous": "other anonymous",
    "java-heap": "Java heap", "jvm-code": "JVM code cache", "jvm-metaspace": "JVM metaspace",
    "jvm-gc": "JVM GC tables", "jvm-other": "JVM, other", "recorder": "whymem's recorder",
    "python-heap": "Python heap", "go-heap": "Go heap", "go-runtime": "Go runtime",
    "js-heap": "JavaScript heap",
    "memfd": "memfds", "tmpfs-file": "tmpfs files", "sysv-segment": "System V segments",
    "shared-mapping": "shared mappings", "socket": "socket queues", "pipe": "pipes",
    "page-tables": "page tables",
};

function section(id, title, lead, ...children) {
    return Object.assign(element("section", element("h2", title),
        lead && element("p.faint", prose(lead)), children), {id, tabIndex: -1});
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
    return element("div.long", rest.length < 2 ? table(columns, rows) : [table(columns, shown),
        folded(countOf(rest.length, `smaller ${noun}`), () => table(columns, rest))]);
}

function flame(id, title, rootName, labels) {
    if (!graphs[id] || !graphs[id].samples.length)
        return null;
    flames[id] = new FlameGraph(new Tree(graphs[id], rootName), title, labels);
    return flames[id].element;
}

/** A leak is worth showing even while it is small. */
function matters(bytes, isLost) {
    return bytes >= why.total.bytes / 100 || (isLost && bytes >= MEBIBYTE);
}

function foldedUnless(isShown, label, graph) {
    return graph && (isShown ? graph : element("details", element("summary", label), graph));
}

function frameText(frame) {
    const place = frame.module && frame.offset ? `${frame.module}+${frame.offset}` : frame.address;
    return [brief(frame.function || place || "(unknown code)"),
        frame.file && frame.line && ` at ${frame.file}:${frame.line}`];
}

function stack({frames, complete}) {
    return element("ol.frames",
        frames.filter(frame => !frame.hidden).map(frame => element("li",
            frame.after_gap && element("div.faint", "(frames are missing here)"), frameText(frame),
            frame.function && frame.module && element("span.faint", ` ${frame.module}`))),
        !complete && element("li.faint", "(cut)"));
}

function warningList(all) {
    return element("ul", all.map(warning => element("li", prose(`${warning}.`))));
}

/** What only `threads` warns of is about the names of its frames, and stands in its section. */
function generalWarnings() {
    return new Set(Object.values(parts).filter(part => part !== parts.threads)
        .flatMap(part => part.warnings || []));
}

function warnings() {
    const all = generalWarnings();
    return all.size && section("warnings", "Warnings", null, warningList([...all]));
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
        ["malloc-used", group.process_bytes, why.processes ? "these processes" : "this process"],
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
        element("p",
            `${size(group.headroom_bytes)} is left, counting what the kernel can reclaim.`),
        group.advice && element("p", prose(group.advice)));
}

/** Every process has a few page tables, which are not worth a table. Swap has a line already. */
function outside() {
    const kinds = Object.entries(why.outside || {})
        .filter(([kind, bytes]) => bytes && kind !== "swap")
        .sort((left, right) => right[1] - left[1]);
    const total = kinds.reduce((sum, [, bytes]) => sum + bytes, 0);
    return total >= Math.max(MEBIBYTE, why.total.bytes / 50) && table([
        ["Also, not resident", ([kind]) => LEDGER_LABELS[kind] || kind],
        ["Size", ([, bytes]) => size(bytes), "number"],
    ], kinds);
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
        swapped && element("p.faint", `${size(swapped)} more is in swap.`), outside());
}

/** In a heap that is not walked, an owner may have had blocks that whymem could not see. */
function bytesBefore(row) {
    return row.by === "owner" && parts.heap.failure && !row.before_bytes ? null : row.before_bytes;
}

function growth() {
    const {total, seconds, capture, warnings: doubts} = parts.diff;
    const {outside_total: beyond, cgroup: group} = parts.diff;
    const rows = parts.diff.rows.filter(row => row.bytes);
    const weigh = row => Math.abs(row.bytes), widest = largest(rows.map(weigh));
    const part = (by, heading) => rows.some(row => row.by === by) && longTable([
        [heading, row => [by === "kind" ? LEDGER_LABELS[row.name] || row.name : code(row.name),
            !row.resident && element("span.faint", " (not resident)")]],
        ["Before", row => size(bytesBefore(row)), "number"],
        ["Growth", row => change(row.bytes), "number"],
        ["", row => bar([[row.bytes > 0 ? "grew" : "shrank", weigh(row)]], widest), "chart"],
    ], rows.filter(row => row.by === by), weigh, "change");
    const sites = flame("growth", "growth", "all sites that grew", {bytes: ["Growth", "more"]});
    return section("growth", "Growth",
        `Resident memory went from ${size(total.before_bytes)} to ${size(total.after_bytes)}` +
        (seconds ? ` in ${duration(seconds)}, ${change(total.bytes_per_second)} per second.` : "."),
        element("p.figure", change(total.bytes)),
        beyond && Math.abs(beyond.bytes) >= MEBIBYTE &&
            element("p", `Outside the resident set: ${change(beyond.bytes)}.`),
        group && group.seconds_to_limit !== null && element("p",
            "At this rate its cgroup reaches the limit in about " +
            `${duration(group.seconds_to_limit)}.`),
        capture.approximate && element("p", element("span.verdict.unexplained", "approximate"),
            "The warnings say why."),
        rows.length ? element("div.columns", part("owner", "Owner"), part("kind", "Kind")) :
            doubts.length ? [element("p", "No change by owner or by kind can be shown."),
                warningList(doubts)] : element("p", "No owner and no kind of memory has changed."),
        sites && [element("h3", "The recorded code whose resident memory grew"),
            part("site", "Allocated by"), sites], part("field", "Field"), part("type", "Type"));
}

function owners() {
    const {failure, total} = parts.owners;
    return section("owners", "Owners", failure ? sentence(failure) :
        `${size(total.bytes)} is held, in ${countOf(total.blocks, "block")}` +
        `${total.objects ? ` and ${countOf(total.objects, "object")}` : ""}. Each root is above ` +
        "what it holds. Linked blocks form a list or a tree. An inner pointer points into the " +
        "middle of a block, which can happen by chance.",
    flame("owners", "owners", "all owners"));
}

function objects() {
    const {failure, total, rows} = parts.objects, usage = why.heap_usage;
    if (failure)
        return section("objects", "Objects", sentence(failure));
    const pieces = [
        [usage.kind, usage.live_bytes, "live"], ["shared", usage.soft_bytes, "softly held"],
        ["anonymous", usage.finalizable_bytes, "finalizable"],
        ["anonymous", usage.lost_bytes, "lost"],
        ["file", usage.weak_bytes, "weakly held"],
        ["malloc-free", usage.garbage_bytes,
            usage.free_bytes === null ? "garbage or free" : "garbage"],
        ["unused", usage.free_bytes, "free"],
    ].filter(([, bytes]) => bytes > 0);
    return section("objects", "Objects",
        `${size(total.bytes)} is in ${countOf(total.objects, "live object")}.`,
        bar(pieces, why.ledger[usage.kind], "div.bar.tall"),
        element("div.legend", pieces.map(([kind, bytes, label]) =>
            swatch(kind, [`${label} `, element("b", size(bytes))]))),
        longTable([
            ["Type", row => code(row.type)],
            ["Objects", row => row.objects.toLocaleString("en"), "number"],
            ["Size", row => size(row.bytes), "number"],
            ["", row => bar([[usage.kind, row.bytes]], total.bytes), "chart"],
        ], rows, row => row.bytes, "type"));
}

function sites() {
    const {failure, total, seconds, profile, sample_bytes: sample} = parts.sites;
    if (failure)
        return section("sites", "Allocation sites", sentence(failure));
    const summary = ({rows = []}, heading) => rows.length && longTable([
        [heading, row => code(row.name)],
        ["Resident", row => size(row.resident_bytes), "number"],
        ["Allocated", row => size(row.bytes), "number"],
        ["", row => bar([["malloc-used", row.resident_bytes]], total.resident_bytes), "chart"],
    ], rows, row => row.resident_bytes, "row");
    return section("sites", "Allocation sites",
        `${size(total.bytes)} in ${countOf(total.blocks, "block")} was allocated ` +
        (profile ? `in the ${profile} heap` :
            `during the recording (${seconds < 1 ? "under 1 s" : duration(seconds)})`) +
        " and is still in use. " +
        `${size(total.resident_bytes)} of it is resident. Callers are above what they call.` +
        (sample ? ` These are estimates, from one sample per ${size(sample)}. ` +
            `The allocated total is within ${size(total.margin_bytes)}.` : ""),
        element("div.columns", summary(parts.functions, "Function"),
            summary(parts.libraries, "Library")),
        flame("sites", "allocation sites", "all recorded memory"));
}

function lossInWords({total, warnings: doubts}) {
    const {blocks, unexplained_blocks: unsure, unwalked_bytes: unwalked} = total;
    const unreached = `No pointer was found to ${size(total.unexplained_bytes)} in ` +
        `${countOf(unsure || 0, "block")}. This may not be a leak: see the warnings.`;
    const unseen = unwalked > 0 && `whymem cannot look inside ${size(unwalked)} of the memory, ` +
        "so it cannot tell whether blocks are lost there.";
    if (blocks)
        return [`${size(total.bytes)} is lost in ${countOf(blocks, "block")}, and ` +
            `${size(total.resident_bytes)} of it is resident. The blocks are grouped by ` +
            "allocation stack if recorded, and otherwise by type or size.", unseen];
    if (unsure || unseen)
        return [unsure && unreached, unseen];
    if (blocks === null)
        return ["whymem cannot tell whether blocks are lost: see the warnings."];
    return [doubts.length ? "whymem found no lost block, but see the warnings." :
        "No block is lost."];
}

function leaks() {
    const {failure, total} = parts.leaks;
    if (failure)
        return section("leaks", "Lost blocks",
            `whymem cannot tell whether blocks are lost. ${sentence(failure)}`);
    const graph = flame("leaks", "lost blocks", "all blocks with no owner");
    const isUnproven = graph && total.blocks === null;
    return section("leaks", isUnproven ? "Unexplained blocks" : "Lost blocks",
        lossInWords(parts.leaks).filter(Boolean).join(" "),
        foldedUnless(matters(isUnproven ? total.unexplained_bytes : total.bytes, true),
            "Show these blocks", graph));
}

function threads() {
    const {failure, total} = parts.threads;
    if (failure)
        return section("threads", "Thread stacks", sentence(failure));
    const doubts = parts.threads.warnings.filter(warning => !generalWarnings().has(warning));
    const graph = flame("threads", "thread stacks", "all threads", {
        resident: ["Resident bytes", "resident"], bytes: ["Stack size", "reserved"],
        blocks: ["Threads", "thread"]});
    return section("threads", "Thread stacks",
        `${size(total.bytes)} is resident in the stack${total.threads === 1 ? "" : "s"} of ` +
        `${countOf(total.threads, "thread")}. The graph shows where each thread is now. A stack ` +
        "also keeps the pages that earlier, deeper calls have touched.",
        foldedUnless(matters(total.bytes), "Show where the threads are",
            graph && element("div", graph, doubts.length && warningList(doubts))));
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
        ...total.trimmable_bytes ? {"Trimmable": "trimmable_bytes"} : {},
    }).map(([heading, key]) => [heading, row => size(row[key]), "number"]);
    const trimming = total.trimmable_bytes ?
        `; trimming would give back ${size(total.trimmable_bytes)}` : "";
    return section("arenas", "Arenas",
        `${size(total.bytes)} is in use. ${size(total.free_bytes)} is free, of which ` +
        `${size(total.free_resident_bytes)} is resident${trimming}.`,
        longTable([["Arena", row => row.name], ...sizes,
            [element("div.legend", pieces(total).map(([kind, , label]) => swatch(kind, label))),
                row => bar(pieces(row), widest), "chart"]],
        rows, whole, "arena"));
}

function processes() {
    const widest = largest(why.processes.map(row => row.resident_bytes));
    const sizes = Object.entries({
        "Private": "private_bytes", "Proportional": "proportional_bytes",
        "Resident": "resident_bytes",
    }).map(([heading, key]) => [heading, row => size(row[key]), "number"]);
    return section("processes", "Processes",
        `The ${why.group} has ${why.processes.length} of them. A page that several share is in ` +
        "the resident size of each, and counts once in the rest of this report.",
        longTable([["Process", row => code(row.name)], ["Pid", row => String(row.pid), "number"],
            ...sizes, ["", row => bar([["malloc-used", row.private_bytes],
                ["shared", row.resident_bytes - row.private_bytes]], widest), "chart"]],
        why.processes, row => row.proportional_bytes, "row"));
}

function heading() {
    const {process, jvm, capture} = why;
    const source = {process: "Captured", core: "Core from", saved: "Snapshot from"}[process.source];
    const facts = [
        jvm ? `HotSpot ${jvm.version}${jvm.collector ? ` with ${jvm.collector}` : ""}` :
            process.runtime,
        process.allocator === "unknown" ? "unknown allocator" :
            `${process.allocator} ${process.allocator_version || ""}`,
        why.processes ? `with its ${why.group}` : countOf(process.threads, "thread"),
        `${source} ${process.time.replace("T", " ")}`,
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
    /* The findings link into the graphs, so those are made first. */
    const details = [why.processes && processes(), parts.diff && growth(), owners(),
        parts.objects && objects(), parts.sites && sites(), leaks(), parts.heap && arenas(),
        parts.threads && threads()].filter(Boolean);
    const first = findings();
    const text = document.getElementById("text");
    text.open = false;
    text.before(...[warnings(), why.crash && crash(),
        element("div.overview", ledger(), first), why.cgroup && cgroup(why.cgroup),
        ...details].filter(Boolean));
    document.getElementById("top").append(heading(), element("nav", [first, ...details].map(each =>
        link(each.firstChild.textContent, each.id)), themeButton()));
    document.title = printable(`${why.process.name} (pid ${why.process.pid}): whymem report`);
    followHistory(`${why.process.pid} ${why.process.time} ${data.length}`);
}

showReport();
