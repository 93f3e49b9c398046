"""The recorder in a dynamic musl program."""
import json
import subprocess

import pytest

from tests.harness import RECORDER, TIMEOUT, WHYMEM, build, functions, row, site_bytes, wait_until
from tests.recording import check_cases, check_spinning, start_spinning

CASES = """by_malloc by_calloc by_realloc by_alignment by_strdup by_asprintf by_mmap in_callback
    in_handler in_threads""".split()


def on_musl(*flags):
    return build("on_musl.c", "-fno-optimize-sibling-calls", *flags, compiler="musl-gcc")


@pytest.mark.parametrize("way, flags", [
    ("injected", ()), ("run", ()), ("preloaded", ()),
    pytest.param("injected", ("-no-pie", "-fno-pie"), marks=pytest.mark.long)])
def test_every_way_to_allocate(start, way, flags):
    library = build("constructed.c", "-shared", "-fPIC", "-DNAME=construct", compiler="musl-gcc")
    target = start(*[WHYMEM, "run", "--"] * (way == "run"), on_musl(*flags), library,
                   env={"LD_PRELOAD": RECORDER if way == "preloaded" else ""})
    if way == "injected":
        assert target.ask("record", "start")["state"] == "recording"
    sites = check_cases(target, CASES)
    assert all(each["complete"] for each in sites["rows"])
    by_function = target.ask("sites", "--by", "function")
    assert row(by_function, name="by_strdup")["bytes"] == 10
    assert len({each["name"] for each in target.ask("sites", "--by", "thread")["rows"]}) == 5
    assert (target.tell("forked"), target.tell("loaded")) == ("1", "1234")
    target.tell("new_thread")
    sites = target.ask("sites")
    assert site_bytes(sites, "construct") == 1234
    assert [each["kind"] for each in sites["rows"]
            if "new_thread" in functions(each)] == ["thread-stack"]
    assert target.ask("record", "stop")["total"]["bytes"] == 0
    assert target.tell("in_threads") == "400000"


def test_for_a_while(start):
    target = start(on_musl())
    with subprocess.Popen([WHYMEM, str(target.pid), "--json", "record", "--for", "2s"],
                          stdout=subprocess.PIPE) as whymem:
        wait_until(lambda: target.ask("record", "status")["state"] == "recording", "it records")
        target.tell("by_strdup")
        sites = json.loads(whymem.communicate(timeout=TIMEOUT)[0])
    assert all("by_strdup" in functions(each) for each in sites["rows"])
    assert sites["total"]["bytes"] == 10
    assert target.ask("record", "status")["state"] == "stopped"


@pytest.mark.parametrize("way", ["condition", "semaphore", "epoll"])
def test_the_only_thread_goes_on_waiting(start, way):
    target = start(on_musl(), "wait", way).settle()
    assert target.ask("record", "start")["state"] == "recording"
    assert target.settle().ask("record", "stop")["state"] == "stopped"
    assert target.settle().process.poll() is None


def test_a_core(dumping):
    target = dumping(on_musl())
    target.text("record", "start")
    stated = int(target.tell("by_strdup"))
    assert site_bytes(target.crash().ask("sites"), "by_strdup") == stated


def test_a_block_has_one_chance_of_being_sampled(start):
    """musl's calloc calls malloc through its hook."""
    target = start(on_musl(), env={"LD_PRELOAD": RECORDER, "WHYMEM_SAMPLE": "4k"})
    stated = int(target.tell("many_callocs"))
    assert site_bytes(target.ask("sites"), "many_callocs") == pytest.approx(stated, rel=0.15)


def test_a_target_that_spins_in_malloc_and_dlopen(start):
    target = start_spinning(start, compiler="musl-gcc")
    for _ in range(2):
        target.text("record", "start")
        check_spinning(target)
        target.text("record", "stop")
    check_spinning(target)
