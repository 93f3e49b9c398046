"""The recorder on other versions of glibc. Before 2.34, libc has no dlopen of its own."""
import os
import re

import pytest

from tests.harness import MIB, WHYMEM, build, functions, row, site_bytes
from tests.libcs.versions import ALL, libc
from tests.recording import BLOCKS, MAPPINGS, allocating, check_cases, check_spinning

pytestmark = pytest.mark.parametrize("name", ALL)


def test_start_sites_and_stop(start, name):
    """The program links neither libdl nor libpthread."""
    target = start(build("lost_blocks.c", *libc(name)[0])).settle()
    assert "libdl" not in target.proc("maps") and "libpthread" not in target.proc("maps")
    descriptors = os.listdir(f"/proc/{target.pid}/fd")
    for _ in range(2):
        assert target.ask("record", "start")["state"] == "recording"
        target.grow(1)
        sites, by_function = target.ask_all("sites", "sites --by function")
        assert {each["name"]: each["bytes"] for each in by_function["rows"]} == {
            "parse_header": 16 * MIB, "read_record": 8 * MIB, "queue_request": 8 * MIB}
        assert all(each["complete"] for each in sites["rows"])
        assert target.ask("record", "stop")["state"] == "stopped"
        target.grow(1)
        assert target.ask("why")["ledger"]["recorder"] < 64 << 10
    assert os.listdir(f"/proc/{target.pid}/fd") == descriptors


def test_run_comes_before_libcs_constructor(start, name):
    target = start(WHYMEM, "run", "--", build("lost_blocks.c", *libc(name)[0]))
    sites, threads = target.ask_all("sites", "sites --by thread")
    assert site_bytes(sites, "main") >= 8 * MIB
    assert [each["name"] for each in threads["rows"]] == [f"lost_blocks ({target.pid})"]


@pytest.mark.parametrize("way", ["injected", "preloaded"])
def test_every_way_to_allocate(start, tmp_path, name, way):
    # This machine's libstdc++ refers to names that older libcs lack, and uses none of them here.
    flags = ("-static-libstdc++", "-static-libgcc", "-Wl,--unresolved-symbols=ignore-all",
             "-Wl,--defsym=__libc_single_threaded=g_kept")
    if name == "conda-2.17":
        flags += ("-Dreallocarray(block,count,size)=realloc(block,count*size)",)
    program = allocating(tmp_path, *libc(name)[0], "-ldl", *flags)
    target = start(*[WHYMEM, "run", "--"] * (way == "preloaded"), program, env={"WORD": "hello"})
    target.text("record", "start")
    sites = check_cases(target, BLOCKS + MAPPINGS + ["in_handler"])
    assert all(each["complete"] for each in sites["rows"] if "main" in functions(each))
    stacks = int(target.tell("thread_stacks"))
    assert target.tell("loaded") == target.tell("replaced") == "1234"
    assert target.tell("on_small_stack") == "4321"
    sites, threads = target.ask_all("sites", "sites --by thread")
    assert site_bytes(sites, "construct_second") == 1234
    # Older versions add a page to such a stack.
    assert row(sites, kind="thread-stack")["bytes"] in (stacks, stacks + 3 * 4096)
    assert row(threads, name=f"allocating ({target.pid})")
    assert any(each["name"].startswith("small (") for each in threads["rows"])
    assert target.tell("forked") == "1"


def test_a_target_that_spins_in_malloc_and_dlopen(start, name):
    flags = libc(name)[0]
    target = start("nice", "-n10", build("spinning.c", *flags, "-ldl"),
                   build("plugin.c", *flags, "-shared", "-fPIC"))
    for _ in range(3):
        target.text("record", "start")
        check_spinning(target)
        assert site_bytes(target.ask("sites"), "spin") > 0
        assert target.ask("record", "stop")["state"] == "stopped"
        check_spinning(target)


def test_a_filter_that_forbids_open(root, start, name):
    """Only the loaders before 2.26 make that call."""
    flags = ["-DSECCOMP_RET_KILL_PROCESS=0x80000000U"] * (name == "conda-2.17")
    target = start(build("restless.c", *libc(name)[0], *flags), "filtered", "2")
    done = target.run("record", "start")
    assert ("seccomp filter forbids" in done.stderr) == (name == "conda-2.17") == done.returncode
    assert target.count() == 0


def test_a_filter_that_kills_for_writable_code(root, start, name):
    """Where libc's symbols share a segment with its code, changing them would take that."""
    program = build("lost_blocks.c", *libc(name)[0])
    target = start(build("no_writable_code.c"), program)
    shares = re.search(r" r-xp 00000000 .*/libc\.so", target.proc("maps"))
    done = target.run("record", "start")
    assert ("seccomp filter forbids" in done.stderr) == bool(shares) == done.returncode
    assert target.grow(1)
