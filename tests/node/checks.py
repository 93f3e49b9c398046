"""What the tests of Node.js have in common."""
import collections
import json

from tests.harness import MIB
from tests.heap_checks import check_findings_add_up

WHOLE = "--max-pause", "none"


def check_healthy(why, leaks):
    check_findings_add_up(why)
    assert not why["warnings"] and not leaks["warnings"]
    assert not [each["summary"] for each in why["rows"]
                if each["needs_action"] and each["bytes"] > MIB]
    assert leaks["total"]["bytes"] < 16 * 1024 and leaks["total"]["unwalked_bytes"] == 0


def count_in_heap_snapshot(target, path):
    """Has V8 write its own snapshot, and gives the number of objects of each class in it."""
    target.tell(str(path))
    snapshot = json.loads(path.read_text())
    meta, nodes = snapshot["snapshot"]["meta"], snapshot["nodes"]
    width, wanted = len(meta["node_fields"]), meta["node_types"][0].index("object")
    return collections.Counter(snapshot["strings"][name] for kind, name in
                               zip(nodes[::width], nodes[1::width]) if kind == wanted)


def counts_of(objects):
    return {each["type"]: each["objects"] for each in objects["rows"]}
