/* A flame graph with its root on top. Only what is wide enough to see is ever visited. */
/* global size, countOf, percent, element, swatch, shorten, navigate, saveView */
/* exported FlameGraph */

const ROW = 20, NARROWEST = 2, PADDING = 5;
/* Narrow frames that are far below the zoomed frame are drawn only on request. */
const FIRST_DEPTH = 24, LEAST_DEEP_SHARE = 0.1;
const KIND_LABELS = {
    owner: "owner", java: "Java", python: "Python", go: "Go", javascript: "JavaScript",
    native: "native", jit: "JIT",
};
/* For each measure: its name in the menu, and the word that follows its figure. */
const MEASURE_LABELS = {
    resident: ["Resident bytes", "resident"], bytes: ["Allocated bytes", "allocated"],
    blocks: ["Blocks", "block"],
};

class FlameGraph {
    /** `labels` has the measures to offer, the default first. */
    constructor(tree, title, labels = MEASURE_LABELS) {
        this.tree = tree;
        this.labels = labels;
        this.zoomed = this.cursor = 0;
        this.found = null;
        this.showsAll = false;
        this.rows = [];
        this.crowds = [];
        this.build(title);
        this.listen();
        this.firstMeasure = Object.keys(labels).find(measure => tree[measure][0] > 0);
        this.measure.value = this.firstMeasure;
        this.weigh();
    }

    build(title) {
        this.search = Object.assign(element("input"),
            {type: "search", placeholder: "Search", spellcheck: false});
        this.search.setAttribute("aria-label", `Search ${title}`);
        this.measure = element("select", Object.entries(this.labels).map(([value, [label]]) =>
            Object.assign(element("option", label), {value, disabled: !this.tree[value][0]})));
        this.measure.setAttribute("aria-label", "What the widths show");
        this.reset = element("button", "Reset zoom");
        this.deeper = element("button");
        this.matches = element("output.matches.faint");
        this.status = element("output.status");
        this.canvas = Object.assign(element("canvas"), {tabIndex: 0});
        this.canvas.setAttribute("role", "application");
        this.canvas.setAttribute("aria-label", `Flame graph of ${title}. Arrow keys move in it`);
        this.mark = element("div.mark");
        const kinds = Object.keys(KIND_LABELS).filter(kind =>
            this.tree.frames.some(frame => frame.kind === kind));
        this.element = element("div.graph",
            element("div.controls",
                element("div.tools", this.search, this.measure.length > 1 && this.measure,
                    this.reset, this.matches,
                    element("div.legend", kinds.map(kind => swatch(kind, KIND_LABELS[kind])))),
                this.status),
            element("div.flame", this.canvas, this.mark), this.deeper,
            element("p.keys", "Click or Enter zooms in, Backspace zooms out and Esc resets. " +
                "Arrows move. / searches, Enter goes to a match, and n to the next one."));
    }

    listen() {
        const {canvas} = this;
        canvas.addEventListener("mousemove", event => this.describe(this.nodeAt(event)));
        canvas.addEventListener("mouseleave", () => this.describe());
        canvas.addEventListener("click", event => this.zoom(this.nodeAt(event)));
        canvas.addEventListener("keydown", event => this.press(event));
        this.reset.addEventListener("click", () => this.zoom(0));
        this.deeper.addEventListener("click", () => {
            this.showsAll = true;
            this.draw();
            canvas.focus({preventScroll: true});
        });
        this.measure.addEventListener("change", () => {
            this.weigh();
            saveView();
        });
        this.search.addEventListener("input", () => {
            this.find();
            this.search.scrollIntoView({block: "nearest"});
        });
        this.search.addEventListener("change", saveView);
        this.search.addEventListener("keydown", event => this.pressInSearch(event));
        /* The status line is as wide as the graph, but drawing does not change its height. */
        new ResizeObserver(() => this.draw()).observe(this.status);
    }

    /** What the browser's history keeps of the graph. */
    view() {
        const {zoomed, cursor, showsAll} = this;
        return {zoomed, cursor, showsAll, measure: this.measure.value, search: this.search.value};
    }

    restore(view) {
        if (JSON.stringify(view) === JSON.stringify(this.view()))
            return;
        const {measure, search, ...place} = view;
        Object.assign(this, place);
        this.measure.value = measure;
        this.search.value = search;
        this.weigh();
    }

    /** Zooms to the node, as the graph would show it at first. */
    show(node) {
        this.restore(
            {zoomed: node, cursor: node, showsAll: false, measure: this.firstMeasure, search: ""});
        this.draw();
    }

    weigh() {
        this.tree.weighBy(this.measure.value);
        if (!this.tree.weight[this.cursor] || !this.tree.weight[this.zoomed])
            this.zoomed = this.cursor = 0;
        this.find();
    }

    amount(weight) {
        const isCount = this.measure.value === "blocks";
        return isCount ? countOf(weight, this.labels.blocks[1]) : size(weight);
    }

    find() {
        const text = this.search.value.trim();
        const found = this.found = text ? this.tree.search(text) : null;
        this.matches.textContent = !found ? "" : !found.nodes.length ? "No match" :
            `${this.amount(found.weight)} (${percent(found.weight, this.tree.weight[0])}) ` +
            `in ${countOf(found.nodes.length, "place")}`;
        this.draw();
    }

    nextMatch(step) {
        const nodes = this.found ? this.found.nodes : [];
        const now = nodes.indexOf(this.cursor);
        if (nodes.length)
            this.moveTo(nodes[now < 0 ? 0 : (now + step + nodes.length) % nodes.length]);
    }

    zoom(node, cursor = node) {
        if (node === undefined)
            return;
        const change = () => {
            this.zoomed = node;
            this.cursor = cursor;
            this.draw();
            this.keepInView();
        };
        if (node === this.zoomed)
            change();
        else
            navigate(change);
    }

    /** A graph that gets shorter could otherwise leave the window, with the focus in it. */
    keepInView() {
        this.mark.style.scrollMarginTop = `${this.element.firstChild.offsetHeight + 2 * ROW}px`;
        this.mark.scrollIntoView({block: "nearest"});
    }

    /** Zooms out as far as it takes to have the node in view, and in until it can be seen. */
    moveTo(node) {
        const {tree} = this;
        if (node === undefined)
            return;
        while (!tree.holds(this.zoomed, node))
            this.zoomed = tree.parent[this.zoomed];
        const widest = tree.weight[node] * this.canvas.clientWidth / (2 * NARROWEST);
        if (tree.weight[this.zoomed] > widest) {
            this.zoomed = node;
            while (tree.weight[tree.parent[this.zoomed]] <= widest)
                this.zoomed = tree.parent[this.zoomed];
        }
        this.cursor = node;
        this.draw();
        this.keepInView();
    }

    /** The next sibling, however small, or else the next frame that is drawn in the row. */
    beside(step) {
        const {tree, cursor} = this;
        const row = this.rows[tree.depth[cursor]].map(box => box.node);
        const siblings = cursor ? tree.children(tree.parent[cursor]) : [];
        return siblings[siblings.indexOf(cursor) + step] || row[row.indexOf(cursor) + step];
    }

    press(event) {
        const {tree, cursor} = this;
        const action = {
            "ArrowUp": () => this.moveTo(tree.parent[cursor]),
            "ArrowDown": () => this.moveTo(tree.children(cursor)[0]),
            "ArrowLeft": () => this.moveTo(this.beside(-1)),
            "ArrowRight": () => this.moveTo(this.beside(1)),
            "Enter": () => this.zoom(cursor),
            " ": () => this.zoom(cursor),
            "Backspace": () => this.zoomOut(),
            "Escape": () => {
                this.zoom(0, cursor);
                this.endSearch();
            },
            "/": () => {
                this.search.focus({preventScroll: true});
                this.search.select();
            },
            "n": () => this.nextMatch(1),
            "N": () => this.nextMatch(-1),
        }[event.key];
        if (!action || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        action();
    }

    /** Both keys hand the focus back to the graph, unless there is no match to go to. */
    pressInSearch(event) {
        if (event.key === "Escape") {
            event.preventDefault();
            this.endSearch();
        } else if (event.key === "Enter" && !(this.found && !this.found.nodes.length)) {
            this.canvas.focus({preventScroll: true});
            this.nextMatch(event.shiftKey ? -1 : 1);
        }
    }

    endSearch() {
        this.search.value = "";
        this.find();
        this.canvas.focus({preventScroll: true});
        this.keepInView();
    }

    /** To the nearest ancestor that is any wider. */
    zoomOut() {
        const {parent, weight} = this.tree;
        let node = this.zoomed;
        while (node && weight[node] === weight[this.zoomed])
            node = parent[node];
        this.zoom(node, this.cursor);
    }

    nodeAt({offsetX, offsetY}) {
        const row = this.rows[Math.floor(offsetY / ROW)] || [];
        return (row.find(box => offsetX >= box.x && offsetX < box.x + box.width) || {}).node;
    }

    describe(node = this.cursor) {
        const {tree} = this, {name, kind, module, file} = tree.frameOf(node);
        const figures = Object.entries(this.labels).map(([measure, [, word]]) =>
            measure === "blocks" ? countOf(tree.blocks[node], word) :
                `${size(tree[measure][node])} ${word}`);
        const folder = file.slice(0, file.lastIndexOf("/") + 1);
        const place = file.slice(folder.length) + (tree.line[node] ? `:${tree.line[node]}` : "");
        const origin = [KIND_LABELS[kind], module].filter(Boolean).join(" \u00b7 ");
        this.status.replaceChildren(element("code", shorten(name, this.statusRoom || Infinity)),
            element("span.figures.faint",
                [percent(tree.weight[node], tree.weight[0]), ...figures].join(" \u00b7 ")),
            /* Where room is short, the folder gives way first, and the file and line last. */
            element("span.place.faint", element("span.origin", origin, place && " \u00b7 "),
                element("span.folder", folder), element("span.file", place)));
        this.canvas.title = name;
    }

    /** Children that are too narrow to tell apart become one box, which stands for their parent. */
    layOut(width) {
        const {tree} = this, scale = width / tree.weight[this.zoomed], rows = [];
        const add = (depth, box) => (rows[depth] = rows[depth] || []).push(box);
        const place = (node, x) => {
            add(tree.depth[node], {node, x, width: tree.weight[node] * scale});
            const rest = {width: 0, hasMatch: false};
            for (const child of tree.children(node)) {
                const childWidth = tree.weight[child] * scale;
                if (childWidth >= NARROWEST) {
                    place(child, x);
                    x += childWidth;
                } else {
                    rest.width += childWidth;
                    rest.hasMatch = rest.hasMatch || (this.found && this.found.below[child]);
                }
            }
            if (rest.width >= 1 || rest.hasMatch)
                this.crowds.push({...rest, x, depth: tree.depth[node] + 1});
        };
        this.crowds = [];
        place(this.zoomed, 0);
        for (let node = this.zoomed; node;) {
            node = tree.parent[node];
            add(tree.depth[node], {node, x: 0, width, isAbove: true});
        }
        this.rows = rows;
    }

    /** A thin, deep stack would otherwise leave screens of empty page beside it. */
    countShownRows(width, all) {
        const {depth} = this.tree;
        const wide = this.rows.filter(row =>
            row.some(box => box.width >= width * LEAST_DEEP_SHARE));
        const shown =
            Math.max(depth[this.zoomed] + FIRST_DEPTH, depth[this.cursor] + 1, wide.length);
        return this.showsAll || this.found || all < shown + 4 ? all : shown;
    }

    draw() {
        const {canvas, tree} = this, width = canvas.clientWidth;
        if (!width)
            return;
        const scale = width / tree.weight[this.zoomed];
        while (this.cursor !== this.zoomed && tree.weight[this.cursor] * scale < NARROWEST)
            this.cursor = tree.parent[this.cursor];
        this.layOut(width);
        const all =
            this.crowds.reduce((most, {depth}) => Math.max(most, depth + 1), this.rows.length);
        const shown = this.countShownRows(width, all), height = ROW * shown;
        this.deeper.hidden = shown === all;
        this.deeper.textContent = `Show ${countOf(all - shown, "deeper row")}`;
        canvas.style.height = `${height}px`;
        canvas.width = Math.round(width * devicePixelRatio);
        canvas.height = Math.round(height * devicePixelRatio);
        this.paint(canvas.getContext("2d"), getComputedStyle(canvas));
        Object.assign(this.mark.style, {
            left: `${tree.offset(this.zoomed, this.cursor) * scale - 1}px`,
            top: `${tree.depth[this.cursor] * ROW - 1}px`,
            width: `${tree.weight[this.cursor] * scale + 1}px`, height: `${ROW + 1}px`});
        this.mark.classList.toggle("found",
            Boolean(this.found) && this.found.nodes.includes(this.cursor));
        this.describe();
    }

    paint(context, style) {
        const {tree, found} = this, colours = {};
        for (const name of [...Object.keys(KIND_LABELS), "label", "match", "frame-ink"])
            colours[name] = style.getPropertyValue(`--${name}`);
        context.scale(devicePixelRatio, devicePixelRatio);
        context.font = `${style.fontSize} ${style.fontFamily}`;
        context.textBaseline = "middle";
        const letter = context.measureText("m").width;
        /* The status has padding, and its font is a tenth larger. */
        this.statusRoom = Math.floor((this.canvas.clientWidth - 4 * PADDING) / (1.1 * letter));
        for (const {x, width, depth, hasMatch} of this.crowds) {
            context.fillStyle = hasMatch ? colours.match : colours.label;
            context.globalAlpha = hasMatch ? 1 : 0.5;
            for (let stripe = 0; stripe < width; stripe += 3)
                context.fillRect(x + stripe, depth * ROW, 1.5, ROW - 1);
        }
        this.rows.forEach((row, depth) => row.forEach(({node, x, width, isAbove}) => {
            const {name, kind} = tree.frameOf(node);
            const matches = node && found && found.frames[tree.frame[node]];
            context.globalAlpha = isAbove || (found && !matches) ? 0.45 : 1;
            context.fillStyle = matches ? colours.match : colours[kind] || colours.label;
            context.fillRect(x, depth * ROW, width - 1, ROW - 1);
            const room = Math.floor((width - 2 * PADDING) / letter), middle = (depth + 0.5) * ROW;
            if (room < 3)
                return;
            const label = shorten(name, room), amount = this.amount(tree.weight[node]);
            context.globalAlpha = 1;
            context.fillStyle = colours["frame-ink"];
            context.fillText(label, x + PADDING, middle, width - 2 * PADDING);
            context.globalAlpha = 0.75;
            if (label.length + amount.length + 2 <= room)
                context.fillText(amount, x + width - PADDING - amount.length * letter, middle);
        }));
    }
}
