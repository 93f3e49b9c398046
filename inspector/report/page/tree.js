/* The tree behind a flame graph. A node is a number, and comes after its parent; 0 is the root. */
/* exported Tree */

const MEASURES = ["blocks", "bytes", "resident"];

class Tree {
    /**
     * The lists are flat. `frames` has the numbers of four texts for each: name, kind, module and
     * file. `nodes` has the distance to the parent, the frame and the line. `samples` has a node
     * and its measures.
     */
    constructor({texts, frames, nodes, samples}, rootName) {
        this.frames = [];
        for (let at = 0; at < frames.length; at += 4) {
            const [name, kind, module, file] = frames.slice(at, at + 4).map(text => texts[text]);
            this.frames.push({name, kind, module, file});
        }
        this.root = {name: rootName, kind: "label", module: "", file: ""};
        this.size = nodes.length / 3 + 1;
        for (const list of ["parent", "frame", "line", "depth", "firstChild", "nextSibling"])
            this[list] = new Uint32Array(this.size);
        for (let node = 1, at = 0; node < this.size; node++, at += 3) {
            const parent = node - nodes[at];
            this.parent[node] = parent;
            this.frame[node] = nodes[at + 1];
            this.line[node] = nodes[at + 2];
            this.depth[node] = this.depth[parent] + 1;
            this.nextSibling[node] = this.firstChild[parent];
            this.firstChild[parent] = node;
        }
        MEASURES.forEach((measure, column) => {
            const totals = this[measure] = new Float64Array(this.size);
            for (let at = 0; at < samples.length; at += 4)
                totals[samples[at]] = samples[at + 1 + column];
            for (let node = this.size - 1; node > 0; node--)
                totals[this.parent[node]] += totals[node];
        });
    }

    frameOf(node) {
        return node ? this.frames[this.frame[node]] : this.root;
    }

    weighBy(measure) {
        this.weight = this[measure];
        this.sorted = new Map();
    }

    /** Those with any weight, heaviest first. They are sorted on first use, as few ever show. */
    children(node) {
        if (!this.sorted.has(node)) {
            const children = [];
            for (let child = this.firstChild[node]; child; child = this.nextSibling[child])
                if (this.weight[child])
                    children.push(child);
            children.sort((left, right) => this.weight[right] - this.weight[left] || left - right);
            this.sorted.set(node, children);
        }
        return this.sorted.get(node);
    }

    /** Whether `node` is `ancestor`, or below it. */
    holds(ancestor, node) {
        while (node > ancestor)
            node = this.parent[node];
        return node === ancestor;
    }

    /** The weight that is drawn to the left of `node`, within `ancestor`. */
    offset(ancestor, node) {
        let offset = 0;
        for (; node !== ancestor; node = this.parent[node]) {
            const siblings = this.children(this.parent[node]);
            for (let at = 0; at < siblings.length && siblings[at] !== node; at++)
                offset += this.weight[siblings[at]];
        }
        return offset;
    }

    /**
     * Finds text in names, modules and files, in any case. `nodes` has the outermost matches,
     * heaviest first, so that `weight` counts each stack once. `below` marks the way to any match.
     */
    search(text) {
        const wanted = text.toLowerCase();
        const frames = this.frames.map(({name, module, file}) =>
            [name, module, file].some(each => each.toLowerCase().includes(wanted)));
        const within = new Uint8Array(this.size), below = new Uint8Array(this.size), nodes = [];
        let weight = 0;
        for (let node = 1; node < this.size; node++) {
            const matches = frames[this.frame[node]] && this.weight[node] > 0;
            if (matches && !within[this.parent[node]]) {
                nodes.push(node);
                weight += this.weight[node];
            }
            within[node] = matches || within[this.parent[node]];
            for (let at = node; matches && !below[at]; at = this.parent[at])
                below[at] = 1;
        }
        nodes.sort((left, right) => this.weight[right] - this.weight[left] || left - right);
        return {frames, nodes, below, weight};
    }
}
