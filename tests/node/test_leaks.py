"""The classic leaks of Node.js programs. Each must be named as the source names it."""
import json
import re
import shlex

import pytest

from tests.harness import MIB, row
from tests.heap_checks import check_findings_add_up
from tests.node.checks import WHOLE
from tests.node.versions import SCRIPTS, start_script

SOURCE = (SCRIPTS / "leaks.js").read_text().splitlines()


def place(text):
    return f"leaks.js:{1 + next(i for i, line in enumerate(SOURCE) if text in line)}"


# For each case: the owner, steps that its path has in this order, and words of its advice.
CASES = {
    "map": ("sessions in leaks.js", ["1,000 values (AdminSession)", "AdminSession.history"], ""),
    "dictionary": ("byToken in leaks.js", ["1,000 values (Array)"], "size limit"),
    "fast": ("fewTokens in leaks.js", ["4 values (Array)"], ""),
    "set": ("members in leaks.js", ["1,000 elements (string)"], ""),
    "listeners": ("bus in leaks.js", [
        "listeners for 'reload'", f"1,000 elements (function onReload ({place('onReload')}))",
        f"payload in subscribe ({place('function subscribe')})"], "`off`"),
    "process": ("process", ["listeners for 'SIGHUP'"], "`off`"),
    "timers": (f"timers that call tick ({place('function tick')})",
               [f"state in poll ({place('function poll')})"], "clearInterval"),
    "awaiting": ("replies in leaks.js", [f"a suspended call of ask ({place('function ask')})"],
                 "settle"),
    "loop": (f"local variables of serve ({place('function serve')})", ["1,000 elements (Array)"],
             "a variable of that function"),
    "race": ("never in leaks.js", ["what waits for the Promise"], "Promise.race"),
    "chain": ("latest in leaks.js", [f"previous in replace ({place('function replace')})"], ""),
    "closure": (f"entries in makeStore ({place('function makeStore')})", [], ""),
    "statics": ("Registry in leaks.js", ["function.items"], ""),
    "global": ("globalThis.backlog", ["1,000 elements (Array)"], ""),
    "exported": ("module in leaks.js", ["Object.queue"], ""),
    "weakmap": ("visitors in leaks.js", ["its value in a WeakMap"], ""),
    "buffers": ("uploads in leaks.js", ["Object.body", "buffer"], ""),
    "stream": ("output in leaks.js", ["PassThrough._writableState"], "'drain'"),
    "port": ("port2 in leaks.js", ["messages that it has not read"], "post more slowly"),
    "wasm": ("engines in leaks.js", ["1 element (Memory)"], ""),
    "jobs": ("jobs in leaks.js", ["listeners for 'done'"], "size limit"),
    "pool": ("headers in leaks.js", ["the larger buffer that it is a part of"], "pool"),
    "slices": ("prefixes in leaks.js", ["the whole string that it was cut from"], "copy each"),
    "concatenation": ("log in leaks.js", [], ""),
    "external": ("pages in leaks.js", ["8 elements (external string)"], ""),
    "vm": ("sandboxes in leaks.js", ["vm context"], "vm context"),
    "zlib": ("compressors in leaks.js", ["Deflate._handle"], ""),
    "storage": (f"timers that call the function at {place('contexts.push')}", ["Object.user"], ""),
    "reload": ("module in leaks.js", ["Module.children", "table in plugin.js"], "require.cache"),
    "sockets": ("open TCP handles",
                [f"received in onConnection ({place('function onConnection')})"], "close each"),
    "worker": ("results in job.js, in worker 1", ["1,000 elements (Array)"], ""),
    "module": ("published in module.mjs", ["1,000 elements (Array)"], ""),
}


def is_case(finding, name):
    owner, steps, _ = CASES[name]
    return finding["owner"] == owner and steps == [
        each for each in finding["path"] if each in steps]


def test_each_leak_has_its_owner_and_path(node):
    with start_script(node, "leaks.js", *CASES) as target:
        owners = [f"owners {shlex.quote(owner)}" for owner, _, _ in CASES.values()]
        why, leaks, *trees = target.ask_all("why --top 0", "leaks", *owners, "owners drafts",
                                            flags=WHOLE)
    check_findings_add_up(why)
    assert not why["warnings"] and leaks["total"]["bytes"] < 16 * 1024
    for name in CASES:
        found = [each for each in why["rows"] if each["verdict"] == "held" and is_case(each, name)]
        assert found and 12 * MIB < found[0]["bytes"] < (40 if name == "zlib" else 20) * MIB, name
    assert row(why, owner="uploads in leaks.js")["kind"] == "malloc-used"
    assert row(why, owner="sessions in leaks.js")["kind"] == "js-heap"
    assert "contexts in leaks.js also reaches" in row(why, owner=CASES["storage"][0])["detail"]
    assert all(tree["total"]["bytes"] > 12 * MIB for tree in trees)
    # Every key and every string in the program has this word.
    assert not re.search(r"private\d", json.dumps([why, *trees]))


@pytest.mark.parametrize("name", [
    name if name == "listeners" else pytest.param(name, marks=pytest.mark.long)
    for name in CASES if name not in ("worker", "module")])
def test_first_finding_and_growth(node, name, tmp_path):
    with start_script(node, "leaks.js", name) as target:
        why, _ = target.ask_all("why", f"save {tmp_path / 'before'}", flags=WHOLE)
        grown = target.grow(1)
        diff = target.ask("diff", tmp_path / "before", *WHOLE)
    (tmp_path / "before").unlink()
    first = why["rows"][0]
    assert is_case(first, name) and first["needs_action"] and CASES[name][2] in first["advice"]
    assert row(diff, by="owner", name=first["owner"])["bytes"] > 0.75 * grown


@pytest.mark.long
def test_workers_that_never_end(node, tmp_path):
    with start_script(node, "leaks.js", "workers") as target:
        why, _ = target.settle().ask_all("why", f"save {tmp_path / 'before'}", flags=WHOLE)
        target.grow(1)
        diff = target.settle().ask("diff", tmp_path / "before", *WHOLE)
    (tmp_path / "before").unlink()
    first = why["rows"][0]
    assert first["owner"] == "worker threads" and "There are 10 workers" in first["advice"]
    assert row(diff, by="owner", name="worker threads")["bytes"] > 0.8 * first["bytes"]


@pytest.mark.long
def test_modules_that_are_imported_again(node):
    with start_script(node, "leaks.js", "imports") as target:
        first = target.ask("why", *WHOLE)["rows"][0]
    assert first["bytes"] > 15 * MIB and "ever new URLs" in first["advice"]
