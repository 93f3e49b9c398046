"""arm64's cores on this machine: against the programs' own statements, and against gdb."""
import functools
import json
import re
import subprocess

import pytest

from tests.allocators.checks import check_exact
from tests.allocators.test_alike import LEAKS, PRELOADS
from tests.arm64 import cross, kernel
from tests.arm64.cores import Run, make_cores
from tests.arm64.guest import NEWEST
from tests.e2e.test_threads import CHAIN, GDB_SCRIPT, in_order
from tests.e2e.test_typed import C_FIELDS, CXX_FIELDS, check_fields, paths_of
from tests.harness import MIB, QUICK, TIMEOUT, functions, row

pytestmark = pytest.mark.xdist_group("arm64 cores")
MACHINES = ["4k", pytest.param("16k", marks=pytest.mark.long),
            pytest.param("64k", marks=pytest.mark.long)]
CRASHES = {"null": "a null pointer plus 24", "freed": "in a freed block",
           "recursion": "a stack overflow", "overrun": "just past a block: 8 bytes beyond"}
QUICK_ALLOCATORS = "glibc", "jemalloc", "musl"
NO_TABLES = "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"


def build(source, *flags):
    return cross.build(source, cross.PROTECTED, *flags)


def on_any_kernel():
    census = ("list", "list")
    return {
        "unusual": Run(build("unusual_aarch64.c", "-g"), ("all",), is_busy=True),
        "workers": Run(build("stacks.c", "-g"), ("workers", 3)),
        "lost_blocks.c": Run(build("lost_blocks.c"), batches=1),
        "session_registry.cpp": Run(build("session_registry.cpp"), batches=1),
        "musl": Run(cross.build_on_musl("census.c", "-mno-outline-atomics"), census),
        **{name: Run(build("census.c"), census, PRELOADS[name]) for name in PRELOADS
           if name in QUICK_ALLOCATORS or not QUICK}}


def on_first_kernel():
    runs = {
        "handler": Run(build("stacks.c", "-g"), ("handler", 1)),
        "musl handler": Run(cross.build_on_musl("stacks.c"), ("handler",)),
        "typed.c": Run(build("typed.c", "-g")),
        **{line: Run(build("crash.c"), crash=line) for line in CRASHES}}
    return runs if QUICK else {
        **runs,
        "static": Run(build("stacks.c", "-g", "-static"), ("workers", 3)),
        "gcore": Run(build("unusual_aarch64.c", "-g"), ("all",), is_busy=True, by_gcore=True),
        "static musl handler": Run(cross.build_on_musl("stacks.c", "-static"), ("handler",)),
        "handler without tables": Run(build("stacks.c", *NO_TABLES), ("handler",)),
        "branching.c": Run(build("branching.c"), batches=1),
        "mmap_leak.c": Run(build("mmap_leak.c"), batches=1),
        "typed.cpp": Run(build("typed.cpp", "-g"), batches=2)}


@functools.lru_cache(maxsize=None)
def cores(machine="4k"):
    if machine == "4k":
        return make_cores({**on_any_kernel(), **on_first_kernel()}, cpu=NEWEST)
    return make_cores(on_any_kernel(), cpu=NEWEST,
                      kernel=kernel.with_large_pages() if machine == "64k" else machine)


def long(*values):
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


def stacks_by_gdb(core, path=None):
    output = subprocess.run(
        ["gdb-multiarch", "-nx", "-batch", "-iex", f"set sysroot {core.root}", core.program,
         path or core.name, "-ex", "set backtrace past-main on",
         "-ex", f"python exec({GDB_SCRIPT!r})"], capture_output=True, text=True, timeout=TIMEOUT)
    stacks = json.loads(output.stdout.partition("STACKS")[2].splitlines()[0])
    return {int(tid): [pc for pc, _, _ in frames] for tid, frames in stacks.items()}


def addresses(threads):
    return {each["tid"]: [int(frame["address"], 16) for frame in each["frames"]]
            for each in threads["rows"]}


@pytest.mark.parametrize("name", ["workers", "handler", *long("static")])
def test_stacks_agree_with_gdb(name, tmp_path):
    core = cores()[name]
    threads = core.ask("threads")
    assert all(each["complete"] for each in threads["rows"]) and threads["warnings"] == []
    assert not any(frame["inferred"] for each in threads["rows"] for frame in each["frames"])
    assert addresses(threads) == stacks_by_gdb(core)
    saved = core.save(tmp_path / "saved")
    assert saved.ask("threads")["rows"] == threads["rows"]
    # gdb 13 never returns from a signal frame with SVE's registers, unless the core has them too.
    assert name == "handler" or stacks_by_gdb(core, saved.name) == addresses(threads)


@pytest.mark.parametrize("name", [
    "musl handler", *long("static musl handler", "handler without tables")])
def test_code_without_unwind_tables(name):
    main, thread = cores()[name].ask("threads")["rows"]
    names = ["wait_here", "middle_step", "on_fault", "faulting_step", "faulting_main"]
    assert [each for each in functions(thread) if each in names] == names
    assert "main" in functions(main) or "answer" in functions(main)
    for each in main, thread:
        assert each["complete"] and not any(frame["after_gap"] for frame in each["frames"])


def check_without_tables(core, folder):
    """Wipes the unwind tables in copies of the libraries."""
    for module in core.ask("modules")["rows"]:
        original, copy = core.root / module["path"][1:], folder / module["path"][1:]
        if original.is_file():
            contents = bytearray(original.read_bytes())
            sections = subprocess.check_output(["readelf", "-SW", original], text=True)
            for start, size in re.findall(r"\.eh_frame\w* +\w+ +\w+ (\w+) (\w+)", sections):
                contents[int(start, 16):int(start, 16) + int(size, 16)] = bytes(int(size, 16))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(contents)
    threads = core.bare.ask("threads", "--exe", core.program, "--sysroot", folder)
    assert all(each["frames"][1]["inferred"] for each in threads["rows"])
    assert addresses(threads) == addresses(core.ask("threads"))


def test_the_machine_code_gives_what_the_tables_give(tmp_path):
    check_without_tables(cores()["handler"], tmp_path)


@pytest.mark.parametrize("machine", MACHINES)
def test_without_the_files_frame_pointers_give_the_stacks(machine, tmp_path):
    core = cores(machine)["workers"]
    whole = core.ask("threads")
    assert all(in_order(CHAIN, each) for each in whole["rows"][1:])
    for tid, found in addresses(core.bare.ask("threads", "--sysroot", tmp_path)).items():
        expected = [int(frame["address"], 16) for frame in row(whole, tid=tid)["frames"]
                    if not frame["inlined"]]
        rest = iter(expected)
        assert all(each in rest for each in found) and len(found) >= len(expected) - 2


@pytest.mark.parametrize("machine, name", [
    ("4k", "unusual"), *[pytest.param(*each, marks=pytest.mark.long) for each in
                         [("4k", "gcore"), ("16k", "unusual"), ("64k", "unusual")]]])
def test_registers_tags_and_generated_code(machine, name):
    core = cores(machine)[name]
    assert core.facts["has_sve"] and core.facts["is_high"] == (machine != "4k")
    threads, leaks, owners = core.ask_all("threads", "leaks", "owners")
    assert all(each["complete"] for each in threads["rows"])
    tops = [functions(each)[:2] for each in threads["rows"]]
    assert ["leaf", "call_leaf"] in tops and ["spin_with_z20", "keep_block"] in tops
    for each in threads["rows"][2:4]:
        kinds = [frame["kind"] for frame in each["frames"]]
        assert functions(each)[kinds.index("jit") + 1] == "call_generated"
    # Only v20 holds nothing, in the thread that is in a system call.
    assert [each["size"] // 1000 for each in leaks["rows"]] == [12]
    held = {each["owner"].rpartition("!")[2]: each for each in owners["rows"]}
    assert held["t_aligned (thread-local)"]["bytes"] // 1000 == 15
    assert held["g_tagged_middle"]["bytes"] // 1000 == 16
    assert held["g_high"]["blocks"] == 1 and held["g_tagged_list"]["blocks"] == 100


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("allocator", [*QUICK_ALLOCATORS, *long("mimalloc", "tcmalloc")])
def test_every_block_is_found(machine, allocator, tmp_path):
    core = cores(machine)[allocator]
    heap = check_exact(core, core.name.with_name("list"), allocator)
    assert core.bare.ask("heap", "--sysroot", tmp_path)["total"] == heap["total"]


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("source", ["lost_blocks.c", "session_registry.cpp"])
def test_the_first_finding(machine, source):
    core = cores(machine)[source]
    why = core.ask("why")
    first = why["rows"][0]
    assert (first["verdict"], first["owner"]) == LEAKS[source] and why["warnings"] == []
    assert 0.9 * core.facts["grown"] <= first["bytes"] <= 1.3 * core.facts["grown"]


@pytest.mark.long
@pytest.mark.parametrize("source", ["branching.c", "mmap_leak.c"])
def test_the_first_finding_of_the_others(source):
    test_the_first_finding("4k", source)


def test_fields_and_locals_of_c():
    tree, why = cores()["typed.c"].ask_all("owners g_server", "why")
    assert set(paths_of(tree)) >= set(C_FIELDS.items())
    assert round(row(why, owner="cache, a local of main")["bytes"] / MIB) == 3


@pytest.mark.long
def test_fields_and_locals_of_cxx():
    tree, why = cores()["typed.cpp"].ask_all("owners g_store", "why")
    check_fields(tree, CXX_FIELDS)
    assert ["server.clients_[*]", "Client.outbox_[*]", "Frame.bytes"] in [
        each["path"][1:] for each in why["rows"] if each["owner"] == "server, a local of main"]


@pytest.mark.parametrize("line", CRASHES)
def test_why_opens_with_the_crash(line):
    crash = cores()[line].ask("why")["crash"]
    assert crash["signal"] in ("SIGSEGV", "SIGBUS") and CRASHES[line] in crash["description"]
    assert ("recurse" if line == "recursion" else "fail") in functions(crash)
