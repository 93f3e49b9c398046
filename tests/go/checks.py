"""What every release of Go must give for tests/targets/go."""
import json
import re

import pytest

from tests.go.programs import SESSIONS, place_of
from tests.harness import MIB, functions, row
from tests.heap_checks import check_findings_add_up

WHOLE = ("--max-pause", "none")
VALUES, ELEMENTS = "3,000 values (main.Session)", "3,000 elements (main.Session)"
BUFFER = "Session.buffer"
BLOCKED = f"goroutines waiting in main.reply ({place_of('leaks', '// blocks')})"
# Not every release has these names in its DWARF.
CAPTURED = "(session|a variable) captured by main.{}.func1"

# The owner, the rest of the path as patterns or texts, and a part of the advice.
LEAKS = {
    "map": ("main.sessions", [VALUES, BUFFER], "adds to this map"),
    "field": ("main.store", ["Store.items", VALUES, BUFFER], "adds to this map"),
    "slice": ("main.history", [ELEMENTS, BUFFER], "appends to this slice"),
    "syncmap": ("main.shared", [VALUES, BUFFER], "never deletes"),
    "list": ("main.recent", [ELEMENTS, BUFFER], "never calls Remove"),
    "channel": ("main.backlog", ["3,000 buffered values (main.Session)", BUFFER], "this channel"),
    "interface": ("main.sink", ["Journal.entries", BUFFER], "appends to this slice"),
    "substring": ("main.prefixes", ["3,000 elements (string)"], "strings.Clone"),
    "closure": ("main.listeners", ["3,000 elements (closure main.listen.func1)",
                                   re.compile(CAPTURED.format("listen")), BUFFER], "appends"),
    "goroutine": (BLOCKED, ["local session of main.reply", BUFFER], "nothing receives"),
    "timer": (f"timers that call main.expire.func1 ({place_of('leaks', 'AfterFunc')})",
              [re.compile(CAPTURED.format("expire")), BUFFER], "call Stop"),
    "context": ("main.parent", ["cancelCtx.children", "3,000 keys (context.cancelCtx)",
                                "valueCtx.val", BUFFER], "cancel function"),
    "finalizer": ("the queue of finalizers", ["3,000 objects (main.Handle)", "Handle.session",
                                              BUFFER], "blocked one holds up"),
    "local": ("goroutine main.main", [re.compile("(local cache|a local) of main.main"), VALUES,
                                      BUFFER], "adds to this map"),
}
# What names the same globals in a stripped program.
STRIPPED_OWNERS = {
    "map": f"at {place_of('leaks', 'var sessions')}, used by main.remember",
    "field": f"at {place_of('leaks', '&Store{')}",
    "slice": place_of("leaks", '"slice"'),
    "syncmap": place_of("leaks", '"syncmap"'),
    "list": f"at {place_of('leaks', 'list.New')}",
    "substring": place_of("leaks", '"substring"'),
    "closure": f"used by main.listen ({place_of('leaks', 'append(listeners')})",
    "channel": place_of("leaks", "backlog = make"),
    "interface": place_of("leaks", "sink = &"),
    "context": place_of("leaks", "parent, stop ="),
}


def check_leak(finding, kind):
    owner, path, advice = LEAKS[kind]
    assert finding["owner"] == finding["path"][0] == owner
    assert len(finding["path"]) == 1 + len(path), finding["path"]
    for step, wanted in zip(finding["path"][1:], path):
        assert step == wanted if isinstance(wanted, str) else wanted.fullmatch(step)
    assert finding["kind"] == "go-heap" and finding["needs_action"] and advice in finding["advice"]
    assert finding["verdict"] == ("awaiting-gc" if kind == "finalizer" else "held")
    assert SESSIONS * 8192 * 0.99 < finding["bytes"] < 40 * MIB


def check_whole(why):
    assert why["warnings"] == [] and not why["capture"]["approximate"]
    assert "secret" not in json.dumps(why)
    check_findings_add_up(why)
    assert why["ledger"]["anonymous"] < MIB // 2


def check_all_leaks(why):
    check_whole(why)
    for kind, (owner, *_) in LEAKS.items():
        check_leak(row(why, owner=owner), kind)


def check_stripped(why, kinds):
    check_whole(why)
    findings = why["rows"][:len(kinds)]
    for kind in kinds:
        owner, path, _ = LEAKS[kind]
        found, = [each for each in findings if STRIPPED_OWNERS.get(kind, owner) in each["owner"]]
        assert found["path"][-1] == path[-1]
        assert found["bytes"] > SESSIONS * 8192 * 0.99


def check_counts(target):
    """The target has finished a collection, and makes a few objects for its report."""
    objects, threads, sites = target.ask_all("objects", "threads", "sites", flags=WHOLE)
    truth = json.loads(target.tell("count"))
    in_heap = [each for each in objects["rows"] if not each["type"].endswith(" stack")]
    assert sum(each["objects"] for each in in_heap) == pytest.approx(truth["objects"], rel=0.02)
    assert sum(each["bytes"] for each in in_heap) == pytest.approx(truth["bytes"], rel=0.005)
    assert sum(each["count"] for each in threads["tasks"]) == truth["goroutines"]
    assert sites["total"]["bytes"] == pytest.approx(truth["sampled_bytes"], rel=0.005)
    return objects, threads, sites


def check_native(target, library="native"):
    """The target has lost 100 blocks. Finding them shows that no others are taken for lost."""
    why, leaks, threads = target.ask_all("why", "leaks", "threads", flags=WHOLE)
    assert why["warnings"] == []
    check_findings_add_up(why)
    assert why["rows"][0]["path"][:3] == ["main.images", "100 elements (main.Image)",
                                          "Image.pixels"]
    for owner, field in ("main.statements", "Statement.handle"), ("main.devices", "Device.address"):
        assert field in row(why, owner=owner)["path"] and row(why, owner=owner)["count"] == 100
    assert row(why, owner=f"{library}!kept_by_c")["bytes"] >= 5 * MIB
    assert row(why, owner="runtime/cgo.handles")["path"][1] == "100 values (main.Callback)"
    waiting = row(why, owner="garbage with finalizers")
    assert waiting["verdict"] == "awaiting-gc" and waiting["count"] >= 98
    assert len(leaks["rows"]) == 1 and 98 <= leaks["total"]["blocks"] <= 100

    order = ["wait_in_c", "main.waitInC", "main.calledBack", "call_back", "main._Cfunc_call_back"]
    called_back, = [each for each in threads["rows"] if "call_back" in functions(each)]
    assert [name for name in functions(called_back) if name in order] == order
    assert all(each["complete"] for each in threads["rows"] + threads["tasks"])
    assert sum(each["count"] for each in threads["tasks"] if each["state"] == "cgo call") == 2


def check_holders(why):
    assert why["warnings"] == []
    engine, shop, index, forgotten, immortal = why["rows"][:5]
    assert engine["owner"] == "goroutine main.run" and engine["bytes"] // MIB == 20
    assert "also reaches" not in engine["detail"]
    assert "Shop.orders" in shop["path"] and "the receiver of main.(*Shop).order" in shop["path"]
    assert not any("ServeMux." in step or "routingNode." in step for step in shop["path"])
    assert "this buffer" not in shop["advice"]
    assert "Index.parts" in index["path"] and index["bytes"] // MIB == 10
    assert "syscall" in forgotten["owner"] and forgotten["bytes"] // MIB == 5
    assert "Munmap" in forgotten["advice"] and "record" not in forgotten["advice"]
    assert "freed" not in forgotten["detail"]
    assert immortal["owner"] == "finalizers and cleanups" and "own object" in immortal["advice"]


def check_busy(target, looks):
    """A node may be replaced twice, but the array always has different ones."""
    for _ in range(looks):
        why, objects, nodes = target.ask_all("why", "objects", "objects --type main.Node",
                                             flags=WHOLE)
        assert why["warnings"] == []
        first = next(each for each in why["rows"] if each["verdict"] in ("held", "unexplained"))
        assert first["path"] == ["main.kept", "20,000 elements (main.Node)"]
        assert row(nodes, owner="main.kept")["objects"] == target.facts["nodes"]
        assert nodes["total"]["objects"] <= target.facts["nodes"] + 400
        assert row(why, owner="goroutine main.spin")["allocated_bytes"] > MIB
        assert objects["total"]["bytes"] < 21 * MIB


def check_service(target):
    target.tell("/healthy 200")
    why, leaks = target.ask_all("why", "leaks --fail-over 0", flags=WHOLE)
    assert why["warnings"] == leaks["warnings"] == []
    assert [each for each in why["rows"] if each["needs_action"] and each["bytes"] > MIB] == []

    target.tell("/subscribe 600")
    first = target.ask("why", *WHOLE)["rows"][0]
    assert first["owner"] == ("goroutines waiting in main.(*Service).subscribe "
                              f"({place_of('service', '// blocks')})")
    assert "600 goroutines" in first["detail"] and "chan receive" in first["detail"]

    target.tell("/remember 800")
    first = target.ask("why", *WHOLE)["rows"][0]
    assert first["path"][-3:] == ["Service.visits", "800 values (main.Visit)", "Visit.body"]
