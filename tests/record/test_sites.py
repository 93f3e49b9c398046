"""What is recorded, against what the programs say that they have allocated."""
import re
import time

import pytest

from tests.harness import MIB, QUICK, RECORDER, build, functions, own_malloc, row, site_bytes
from tests.heap_checks import check_findings_add_up
from tests.recording import BLOCKS, MAPPINGS, allocating, check_cases, check_first_rows

ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
              "mimalloc": "libmimalloc.so.2"}


def recorded(start, *command, **options):
    target = start(*command, **options)
    assert target.ask("record", "start")["state"] == "recording"
    return target


@pytest.mark.parametrize("way", ["injected", "preloaded"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_way_to_allocate(start, tmp_path, allocator, way):
    env = {"LD_PRELOAD": ALLOCATORS[allocator], "WORD": "hello"}
    program = allocating(tmp_path)
    if way == "preloaded":
        target = start(program, env={**env, "LD_PRELOAD": f"{ALLOCATORS[allocator]}:{RECORDER}"})
    else:
        target = recorded(start, program, env=env)
    sites = check_cases(target, BLOCKS + MAPPINGS)
    assert all(each["complete"] for each in sites["rows"] if "main" in functions(each))
    assert target.ask("heap")["allocator"] == allocator
    assert target.tell("forked") == "1"
    if allocator != "mimalloc":  # built as C, its operator new aborts and does not throw
        assert target.tell("thrown") == "88"
        assert site_bytes(target.ask("sites"), "thrown") >= 88


@pytest.mark.parametrize("flags", [("-no-pie", "-fno-pie"), ("-Wl,-z,now", "-fno-plt"),
                                   ("-fuse-ld=lld",), ("-O0",)])
def test_however_it_is_linked(start, tmp_path, flags):
    target = recorded(start, allocating(tmp_path, *flags), env={"WORD": "hello"})
    check_cases(target, BLOCKS + MAPPINGS)


def test_an_allocator_inside_the_program(start, tmp_path):
    program = allocating(tmp_path, "-l:libjemalloc_pic.a", "-lm")
    target = recorded(start, program, env={"WORD": "hello"})
    stated = int(target.tell("by_large_malloc"))
    sites = check_cases(target, MAPPINGS)
    assert site_bytes(sites, "by_large_malloc") >= stated
    assert any("cannot follow its blocks" in warning for warning in sites["warnings"])


def test_unusual_stacks(start, tmp_path):
    target = recorded(start, allocating(tmp_path))
    for name in "thread_stacks", "on_small_stack", "in_handler", "in_coroutine", "realigned":
        target.tell(name)
    sites = target.ask("sites")
    assert row(sites, kind="thread-stack")["blocks"] == 3
    assert row(sites, kind="thread-stack")["bytes"] == 3 * 64 * 4096
    inner = [each for each in sites["rows"] if functions(each)[0] == "inner"]
    assert [each["bytes"] for each in inner] == [4321] * 4
    assert sum(each["complete"] for each in inner) >= 3
    assert site_bytes(sites, "in_handler") == site_bytes(sites, "realigned") == 4321
    threads = target.ask("sites", "--by", "thread")["rows"]
    assert any(re.fullmatch(r"small \(\d+, exited\)", each["name"]) for each in threads)
    assert threads[0]["name"] == f"allocating ({target.pid})"


def test_libraries_that_come_and_go(start, tmp_path):
    target = recorded(start, allocating(tmp_path))
    assert target.tell("loaded") == "1234"
    (tmp_path / "lib" / "libfirst.so").unlink()
    assert site_bytes(target.ask("sites"), "construct_first") == 1234
    assert target.tell("replaced") == "1234"
    sites, libraries = target.ask_all("sites", "sites --by library")
    assert site_bytes(sites, "construct_second") == 1234
    gone, = [each["frames"][0] for each in sites["rows"] if each["frames"][0].get("unloaded")]
    assert (gone["module"], gone["function"]) == ("libfirst.so", None)
    assert row(libraries, name="libfirst.so")["bytes"] == 1234


def test_lost_blocks(start, tmp_path):
    target = recorded(start, "lost_blocks.c")
    before = target.save(tmp_path / "before")
    target.grow(1)
    sites, by_function, lost, leaks, why, diff = target.ask_all(
        "sites", "sites --by function", "sites --lost", "leaks", "why", f"diff {before.name}")
    expected = {"parse_header": 16 * MIB, "read_record": 8 * MIB, "queue_request": 8 * MIB}
    assert {each["name"]: each["bytes"] for each in by_function["rows"]} == expected
    assert lost["total"] == {**sites["total"], "unwalked_bytes": 0}
    for name, size in expected.items():
        assert site_bytes(sites, name) == size
        assert site_bytes(leaks, name) == pytest.approx(size, rel=0.05)
        assert row(diff, by="site", name=name)["bytes"] == size
    assert "parse_header" in functions(why["rows"][0]) and why["rows"][0]["verdict"] == "lost"
    assert "frames" not in row(why, owner="lost_blocks!lookup_table")
    again, resident = target.steadily(target.ask, "why")
    assert again["total"]["bytes"] == resident
    assert 20 < why["ledger"]["recorder"] / sites["total"]["blocks"] < 40
    address = leaks["rows"][0]["example"]
    assert functions(target.ask("who", address))[1] == "parse_header"
    assert "1. 16.0 MiB in 16,384 blocks, from parse_header\n" in target.text("sites")
    for command in ["leaks"], ["why"], ["who", address], ["diff", before.name]:
        assert "parse_header" in target.text(*command)


@pytest.mark.parametrize("source, function", [("mmap_leak.c", "map_scratch"),
                                              ("session_registry.cpp", "accept_session")])
def test_one_batch(start, source, function):
    target = recorded(start, source)
    stated = target.grow(1)
    sites, why = target.ask_all("sites", "why")
    check_first_rows(sites, function, stated)
    assert function in functions(why["rows"][0])


def test_only_the_survivors_of_a_burst(start):
    target = recorded(start, "arena_retention.c")
    target.grow(1)
    assert target.ask("sites")["total"]["bytes"] == pytest.approx(256 << 10, rel=0.05)


def test_by_owner_and_age(start):
    target = recorded(start, "session_registry.cpp")
    first = target.grow(1)
    time.sleep(1.5)
    between = time.monotonic()
    target.grow(1)
    owners = target.ask("sites", "--by", "owner")
    assert owners["rows"][0]["name"] == "session_registry!g_sessions"
    assert owners["rows"][0]["bytes"] == pytest.approx(2 * first, rel=0.05)

    def older_than(age):
        return target.ask("sites", "--older-than", age)["total"]["bytes"]

    assert older_than("1h") == 0
    assert any(older_than(f"{time.monotonic() - between + 0.75:.2f}s") ==
               pytest.approx(first, rel=0.05) for _ in range(5))


def test_recorded_blocks_keep_to_the_memory_budget(start, tmp_path):
    env = {"LD_PRELOAD": f"{own_malloc()}:{RECORDER}"}
    saved = start("bigheap.c", 200000, 1, env=env).save(tmp_path / "saved")
    assert saved.ask("owners", "--max-memory", "16M")["rows"] == saved.ask("owners")["rows"]
    done = saved.run("owners", "--max-memory", "16M", "--spill-dir", "/dev/shm")
    assert done.returncode == 1 and "--spill-dir" in done.stderr


def test_owners_and_leaks_of_an_unknown_allocator(start):
    env = {"LD_PRELOAD": f"{own_malloc()}:{RECORDER}"}
    target = start("lost_blocks.c", env=env)
    stated = target.grow(1)
    leaks, heap = target.ask_all("leaks", "heap")
    assert leaks["total"]["bytes"] == pytest.approx(stated, rel=0.3)
    assert "parse_header" in functions(leaks["rows"][0])
    assert "from the start" in leaks["warnings"][0]
    assert heap["total"]["bytes"] is None

    target = start("session_registry.cpp", env=env)
    stated = target.grow(1)
    first = target.ask("why")["rows"][0]
    assert first["owner"] == "session_registry!g_sessions"
    assert first["allocated_bytes"] == pytest.approx(stated, rel=0.05)

    target = recorded(start, "session_registry.cpp", env={"LD_PRELOAD": own_malloc()})
    target.grow(1)
    leaks = target.ask("leaks")
    assert leaks["total"]["bytes"] == 0 and "Others may be lost too" in leaks["warnings"][0]
    done = target.run("leaks", "--fail-over", "1m")
    assert done.returncode == 1 and "No block is lost" not in done.stdout
    check_findings_add_up(target.ask("why"))


def churn(start, threads, **env):
    target = start("churn.c", threads, 400000, 200000, env={"LD_PRELOAD": RECORDER, **env})
    stated = dict(pair.split("=") for pair in target.first_line.split())
    return target.ask("sites"), int(stated["live_blocks"]), int(stated["live_bytes"])


@pytest.mark.parametrize("threads", [1, 2, 16])
def test_churn_is_exact(start, threads):
    sites, blocks, size = churn(start, threads)
    own = [each for each in sites["rows"] if functions(each)[0] == "operate"]
    assert (sum(each["blocks"] for each in own), site_bytes(sites, "operate")) == (blocks, size)
    assert 0 < sites["total"]["blocks"] - blocks <= threads + 4


@pytest.mark.repeats
def test_churn_sampled(start):
    def error():
        sites, _, size = churn(start, 2, WHYMEM_SAMPLE="512k")
        assert 0.1 * size < sites["total"]["margin_bytes"] < 0.4 * size
        return (sites["total"]["bytes"] - size - 8 * 200000) / sites["total"]["margin_bytes"]

    # The margin is three deviations, so the mean of twelve is within half of it but once in 10^6.
    errors = [error() for _ in range(12)]
    assert sum(abs(each) > 1 for each in errors) <= 2 and abs(sum(errors) / 12) < 0.5


def test_the_core_of_a_recorded_process(dumping, tmp_path):
    target = recorded(dumping, allocating(tmp_path), env={"WORD": "hello"})
    live = check_cases(target, BLOCKS + MAPPINGS)

    def stacks(sites):
        return sorted((each["bytes"], each["blocks"],
                       str(each["frames"])) for each in sites["rows"])

    for subject in target.save(tmp_path / "saved"), target.gcore(tmp_path), target.crash("aborted"):
        sites, status = subject.ask_all("sites", "record status")
        assert stacks(sites) == stacks(live) and sites["warnings"] == []
        assert status["state"] == "recording"


@pytest.mark.repeats
def test_snapshots_in_the_middle_of_updates(start):
    target = start("nice", "-n10", build("churn.c"), 4, 10**12, 40000, env={"LD_PRELOAD": RECORDER},
                   is_silent=True)
    counts = []
    while len(counts) < (10 if QUICK else 25):
        done = target.run("sites", "--by", "function", "--json")
        if found := re.search(r'"blocks": (\d+),[^}]*"name": "operate"', done.stdout):
            assert "cannot be read" not in done.stderr
            counts += [int(found[1])] * (int(found[1]) > 41000 or bool(counts))
    assert 41000 < min(counts) and max(counts) <= 40000 + 4 * 64 + 1024 + 8


def test_a_site_with_no_name_is_placed_under_one_that_has(start):
    target = start(build("lost_blocks.c", "-s", "-rdynamic", "-fno-optimize-sibling-calls"))
    target.text("record", "start")
    target.grow(1)
    assert re.search(r"1\. 16\.0 MiB in .* from lost_blocks\+0x\w+, under main\n",
                     target.text("sites"))
