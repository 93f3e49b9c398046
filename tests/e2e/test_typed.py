"""Paths in the source's own names, against what each program says that its fields hold."""
import collections
import re
import shutil

import pytest

from tests.compilers import build_cxx, build_rust
from tests.harness import MIB, Target, build, row
from tests.heap_checks import check_findings_add_up

BLOB = "Blob.bytes"
CXX_FIELDS = {
    **{f"g_store.{name}[*]": BLOB for name in (
        "vector", "deque", "list", "forward_list", "map", "set", "unordered_map", "unique",
        "shared", "raw", "optional", "variant", "nested", "array", "block")},
    "g_store.shapes[*]": "Polygon.points", "g_store.callbacks[*]": "(lambda).kept.bytes",
    "g_store.chain[*]": "Link.blob.bytes", "g_store.limits.banner": None}
RUST_FIELDS = {
    **{f"store.{name}[*]": BLOB for name in (
        "vector", "deque", "list", "hash_map", "tree", "boxes", "slice", "counted", "shared",
        "channel")},
    "store.shapes[*]": "Polygon.points", "store.shared_shapes[*]": "Polygon.points",
    "store.branches[*]": "Branch.blob > Blob.bytes", "store.rope[*]": "Rope::Leaf.0.bytes",
    "store.messages[*]": "Message::Data.payload.bytes",
    "store.tasks[*]": "handle (async).request.bytes", "store.banner": None}
C_FIELDS = {
    "g_server.jobs[*]": "job.input", "g_server.requests[*]": "request.body",
    "g_server.records[*]": "record.line", "g_server.tree[*]": "node.value",
    "g_server.buckets[*]": "node.value", "g_server.packet": "packet.parts"}


def paths_of(tree):
    """The MiB that each path holds by itself, without its root."""
    return {tuple(each["path"][1:]): round(each["own_bytes"] / MIB) for each in tree["rows"]
            if each["own_bytes"] > MIB}


def check_fields(tree, fields):
    assert paths_of(tree) == {(field, *inner.split(" > ")) if inner else (field,): 2
                              for field, inner in fields.items()}


@pytest.fixture(scope="module", params=[
    pytest.param(library, marks=pytest.mark.xdist_group(library))
    for library in ("libstdc++", "libc++")])
def server(request, tmp_path_factory):
    """A saved snapshot, whose program is gone."""
    program = build_cxx("typed.cpp", request.param)
    folder = tmp_path_factory.mktemp("typed")
    with Target(shutil.copy(program, folder)) as target:
        target.grow(2)
        saved = target.settle().save(folder / "saved", "--max-pause", "none")
        saved.facts, saved.live = target.facts, target.ask("why", "--max-pause", "none")
    (folder / "typed").unlink()
    yield saved
    saved.name.unlink()


def test_each_container_of_cxx_folds_into_its_field(server):
    check_fields(server.ask("owners", "g_store"), CXX_FIELDS)


def test_a_local_is_an_owner_and_its_fields_are_findings(server):
    why = server.ask("why")
    outboxes, log = [each for each in why["rows"] if each["owner"] == "server, a local of main"]
    assert outboxes["path"][1:] == ["server.clients_[*]", "Client.outbox_[*]", "Frame.bytes"]
    assert outboxes["bytes"] == pytest.approx(24 * MIB, rel=0.02)
    assert "(typed.cpp:" in outboxes["summary"]
    assert "6,144 Frame objects in 6 Client" in outboxes["detail"]
    assert "std::deque<Frame>" in outboxes["detail"] and "Client.outbox_" in outboxes["advice"]
    assert (log["path"][1:], round(log["bytes"] / MIB)) == (["server.log_"], 8)
    check_findings_add_up(why)


def test_raw_and_weak_pointers_yield_to_the_owner(server):
    assert all(each["bytes"] < 1000 for each in server.ask("owners")["rows"]
               if each["owner"] in ("typed!g_last", "typed!g_watchers"))


def test_this_yields_to_a_field(start):
    why = start(build_cxx("methods.cpp")).settle().ask("why")
    assert row(why, variable="app")["path"][1:] == [
        "app", "App.logger", "Logger.journal", "Journal.lines"]
    assert re.search(r"\(methods.cpp:[1-9]", row(why, variable="this")["summary"])


def test_unused_capacity_is_named(server):
    drained = row(server.ask("why"), owner="typed!g_drained")
    assert drained["unused_bytes"] == 4 * MIB and "shrink_to_fit" in drained["advice"]


def test_a_cycle_is_named_by_its_field(server):
    why, leaks = server.ask_all("why", "leaks")
    lost = row(why, verdict="lost")
    assert "cycles, through Connection.on_close" in lost["summary"]
    assert "weak_ptr" in lost["advice"]
    assert lost["allocated_bytes"] == leaks["total"]["bytes"] == pytest.approx(8 * MIB, rel=0.02)
    assert leaks["rows"][0]["type"] == "char[]"


def test_blocks_and_their_fields_have_types(server):
    client = server.facts["client"]
    blocks, who, dump = server.ask_all("blocks --by type", f"who {client:x}", f"dump {client:x} 8")
    assert row(blocks, type="Frame[]")["bytes"] > 6144 * 24
    assert row(blocks, type="char[]")["bytes"] > 0.85 * blocks["total"]["bytes"]
    assert who["path"][1:] == ["server.clients_[*]"]
    assert who["field"] == dump["rows"][0]["field"] == "outbox_"


def test_a_saved_snapshot_has_the_same_paths_without_the_program(server):
    def findings(why):
        return [[each[key] for key in ("owner", "path", "bytes", "summary", "detail")]
                for each in why["rows"] if each["kind"] == "malloc-used"]

    assert findings(server.ask("why")) == findings(server.live)


def test_each_container_of_rust_folds_into_its_field(start):
    target = start(build_rust("typed.rs")).settle()
    tree, why = target.ask_all("owners 'store, a local of typed::main'", "why")
    check_fields(tree, RUST_FIELDS)
    for variable, size in ("REGISTRY", 3), ("SCRATCH", 5):
        finding = row(why, variable=variable)
        assert finding["path"][1:] == [f"{variable}[*]", BLOB]
        assert round(finding["bytes"] / MIB) == size
    assert row(why, variable="drained")["unused_bytes"] == pytest.approx(4 * MIB, rel=0.01)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_lists_and_tables_of_c(start, compiler):
    target = start(build("typed.c", "-g", compiler=compiler)).settle()
    tree, why = target.ask_all("owners g_server", "why")
    paths = paths_of(tree)
    unknown = {path for path in paths if path[0] in ("g_server.cookie", "g_server.small")}
    assert {path[1:] for path in unknown} == {("24-byte block", "2.0 MiB block")}
    assert len(unknown) == 2
    assert set(paths) - unknown == set(C_FIELDS.items())
    assert row(why, owner="cache, a local of main")["path"][1:] == [
        "cache.entries[*]", "record.line"]


def test_without_dwarf_each_container_is_one_finding(start):
    why = start(build("containers.cpp", "-O0")).settle().ask("why", "--max-pause", "none")
    found = collections.defaultdict(list)
    for each in why["rows"]:
        if each["bytes"] > MIB / 2 and each["owner"] and each["kind"] == "malloc-used":
            found[each["owner"]].append(round(each["bytes"] / MIB))
    assert len(found) == 38
    assert not {owner: sizes for owner, sizes in found.items()
                if sizes != ([4, 4] if "!two_" in owner else [4])}


def test_diff_names_the_field_and_the_type_that_grew(start, tmp_path):
    target = start(build_cxx("typed.cpp")).settle()
    base = target.save(tmp_path / "base", "--max-pause", "none")
    target.tell("+")
    diff = target.settle().ask("diff", base.name, "--max-pause", "none")
    field = next(each for each in diff["rows"] if each["by"] == "field")
    assert field["name"] == "server.clients_ > Client.outbox_ > Frame.bytes"
    assert (field["owner"], round(field["bytes"] / MIB)) == ("server, a local of main", 4)
    assert row(diff, by="type", name="char[]")["blocks"] == 1024 + 256  # the line also makes cycles
    assert row(diff, by="type", name="Frame[]")["bytes"] > 1000 * 24


def test_the_exports_have_fields_and_types(server):
    assert ("server, a local of main;server.clients_[*];Client.outbox_[*];Frame.bytes;char[] "
            in server.text("owners", "--format", "collapsed"))
    assert "Connection (make_shared)" in server.text("leaks", "--format", "collapsed")
    assert "Client.outbox_[*]" in server.text("report", "-o", "-")


def test_without_dwarf_a_function_and_offsets_are_named(start):
    why = start(build("typed.c")).settle().ask("why")
    local = row(why, owner="a local of main")
    assert round(local["bytes"] / MIB) == 3 and "-g" in local["advice"]
    assert sorted((each["path"][2].partition(":")[0], round(each["bytes"] / MIB))
                  for each in why["rows"] if each["owner"] == "typed!g_queues") == [
        ("field at +0x0", 2), ("field at +0x208", 2)]


def test_a_stripped_program_is_told_to_get_its_debug_file(start):
    why = start(build("typed.c", "-s", "-Wl,--build-id")).settle().ask("why")
    local = row(why, owner="stack of typed", kind="malloc-used")
    assert "debug information of typed" in local["advice"]
