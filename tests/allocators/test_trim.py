"""`trim`, against the resident size that the kernel gives."""
import re
import subprocess

import pytest

from tests.allocators.test_mimalloc import RENAMED, beside_glibc
from tests.harness import BUILT, MIB, build, exclusively, is_killed_at, row, steps, wait_until
from tests.recording import check_spinning, start_spinning

PRELOADS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
            "mimalloc": "libmimalloc.so.2"}
# These keep the allocators from giving the memory back by themselves.
KEEPING = {"MALLOC_CONF": "dirty_decay_ms:-1", "TCMALLOC_RELEASE_RATE": "0"}
JEMALLOC = "-DIN_JEMALLOC", "-l:libjemalloc_pic.a", "-lm"
MADVISE = 28


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def check_trimmed(target, *allocators, least=55 * MIB):
    before = target.settle().rollup()
    trimmed = target.ask("trim")
    total = trimmed["total"]
    assert {each["allocator"] for each in trimmed["rows"]} == set(allocators)
    assert total["before_bytes"] == pytest.approx(before, abs=MIB)
    assert total["after_bytes"] == pytest.approx(target.rollup(), abs=MIB)
    assert total["bytes"] == total["before_bytes"] - total["after_bytes"]
    assert all(each["bytes"] > least for each in trimmed["rows"])
    assert "libwhymem" not in target.proc("maps") and target.count() == 0
    return trimmed


def check_predicted(target):
    before, trimmed, after = target.settle().ask_all("heap", "trim", "heap")
    assert trimmed["total"]["bytes"] == pytest.approx(before["total"]["trimmable_bytes"], abs=MIB)
    assert after["total"]["trimmable_bytes"] < MIB / 4
    return trimmed["total"]["bytes"]


def check_refused(target, cause):
    before = target.settle().proc("maps"), target.rollup("Anonymous")
    done = target.run("trim")
    assert done.returncode == 1 and cause in done.stderr, done.stderr
    assert (target.proc("maps"), target.rollup("Anonymous")) == before and not target.tracer()


@pytest.mark.parametrize("allocator", PRELOADS)
def test_each_allocator(start, allocator):
    # mimalloc 2.0 leaves the free pages of a segment that has a live block.
    least = (25 if allocator == "mimalloc" else 55) * MIB
    target = start("trimmable.c", "threaded", env={**KEEPING, "LD_PRELOAD": PRELOADS[allocator]})
    assert check_trimmed(target, allocator, least=least)["warnings"] == []


def test_it_is_suggested_and_keeps_its_promise(start, tmp_path):
    target = start("trimmable.c", "burst")
    assert "`trim` gives" in target.ask("why")["rows"][0]["advice"]
    assert "`trim` would give" in target.text("heap")
    saved = target.save(tmp_path / "saved")
    assert "`trim`" not in saved.text("why")
    done = saved.run("trim")
    assert done.returncode == 1 and "needs a running process" in done.stderr
    assert check_predicted(target) > 60 * MIB
    assert "The process gave" in target.text("trim")


@pytest.mark.parametrize("allocator, scenario", [
    (long if scenario != "worker scattered" else pytest.param)(allocator, scenario)
    for allocator in PRELOADS
    for scenario in ("burst", "scattered", "worker", "worker scattered", "ended")])
def test_heap_predicts_what_it_gives_back(start, allocator, scenario):
    env = {**KEEPING, "LD_PRELOAD": PRELOADS[allocator]}
    check_predicted(start("trimmable.c", *scenario.split(), env=env))


@pytest.mark.long
@pytest.mark.parametrize("scenario", ["scattered", "worker", "ended"])
@pytest.mark.parametrize("version", ["3.1.5", "3.4.1"])
def test_heap_predicts_it_for_mimalloc_3(start, version, scenario):
    program = beside_glibc(version, "trimmable.c", *RENAMED)
    assert check_predicted(start(program, scenario)) > 50 * MIB


def test_errno_is_kept(start):
    target = start("trimmable.c", "locked")
    assert target.ask("trim")["total"]["bytes"] > 40 * MIB and target.count() == 0


@pytest.mark.parametrize("allocator, flags", [
    ("jemalloc", JEMALLOC), ("glibc", ("-static",)),
    long("jemalloc", (*JEMALLOC, "-s", "-rdynamic")),
    long("tcmalloc", ("-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"))])
def test_linked_in(start, allocator, flags):
    check_trimmed(start(build("trimmable.c", *flags), "burst", env=KEEPING), allocator)


def prefixed(prefix):
    """The options to link jemalloc in with a prefix on its public names, beside glibc's malloc."""
    names = """malloc calloc realloc free posix_memalign aligned_alloc memalign valloc
        malloc_usable_size mallctl malloc_conf""".split()
    archive = BUILT / "trim" / f"{prefix}.a"
    with exclusively(archive.parent):
        if not archive.exists():
            whole = subprocess.check_output(["gcc", "-print-file-name=libjemalloc_pic.a"])
            subprocess.run(["objcopy", *(f"--redefine-sym={name}={prefix}{name}" for name in names),
                            whole.strip(), archive], check=True)
    return f"-DSECOND_MALLOC={prefix}malloc", f"-DSECOND_FREE={prefix}free", str(archive), "-lm"


@pytest.mark.parametrize("prefix", ["_rjem_", long("je_")])
def test_two_allocators(start, prefix):
    target = start(build("trimmable.c", *prefixed(prefix)), "burst", env=KEEPING)
    trimmed = check_trimmed(target, "jemalloc", "glibc")
    assert row(trimmed, allocator="jemalloc")["function"] == f"{prefix}mallctl"


@pytest.mark.long
def test_one_of_two_has_no_symbol(start):
    target = start(build("trimmable.c", "-s", *prefixed("je_")), "burst", env=KEEPING)
    assert "jemalloc was not trimmed" in check_trimmed(target, "glibc")["warnings"][0]


def test_a_library_that_can_be_unloaded_is_not_called(start):
    target = start("trimmable.c", "loading", "libtcmalloc_minimal.so.4")
    assert "could unload" in check_trimmed(target, "glibc")["warnings"][0]


@pytest.mark.parametrize("flags, compiler, cause", [
    (("-static", "-s"), "gcc", "--debug-dir"), ((), "musl-gcc", "musl"),
    long(("-static",), "musl-gcc", "none of the allocators"),
    long((*JEMALLOC, "-s"), "gcc", "no symbol for jemalloc")])
def test_no_function(start, flags, compiler, cause):
    target = start(build("trimmable.c", *flags, compiler=compiler), "burst", env=KEEPING)
    check_refused(target, cause)
    text = target.text("why") + target.text("heap")
    assert "`trim`" not in text
    assert compiler != "musl-gcc" or not re.search(r"\btrim(ming)?\b|TRIMMABLE", text)


@pytest.mark.long
@pytest.mark.parametrize("flags, scenario", [
    (JEMALLOC, "inside"), (("-DIN_JEMALLOC", "-ljemalloc"), "inside"),
    ((*JEMALLOC, "-s", "-rdynamic"), "sleeping")])
def test_a_thread_that_may_be_inside_the_allocator_is_not_borrowed(start, flags, scenario):
    target = start(build("trimmable.c", *flags), scenario, env=KEEPING)
    check_refused(target, "outside the allocator")


def test_a_seccomp_filter(root, start, nobody):
    target = start("trimmable.c", "filtered", MADVISE)
    check_refused(target, "seccomp filter forbids")
    assert target.count() == 0
    check_trimmed(start("trimmable.c", "filtered", 999), "glibc")
    target = start(nobody.copy(build("trimmable.c")), "filtered", 999, **nobody.user)
    assert "--force" in target.run("trim", **nobody.whymem).stderr
    assert target.ask("trim", "--force", **nobody.whymem)["total"]["bytes"] > 55 * MIB


@pytest.mark.repeats
def test_whymem_is_killed_at_each_step(start):
    for step in steps(11):
        target = start("trimmable.c", "locked")
        was_killed = is_killed_at("ptrace", step, target.pid, "trim")
        assert target.count() == 0
        wait_until(lambda: not target.tracer(), "the target is let go")
        assert "SigBlk:\t0000000000000000" in target.proc("status")
        target.end()
        if not was_killed:
            break
    assert step > 20


@pytest.mark.parametrize("allocator", ["glibc", *map(long, list(PRELOADS)[1:])])
def test_a_target_that_spins_in_malloc(start, allocator):
    target = start_spinning(start, env={"LD_PRELOAD": PRELOADS[allocator]})
    for _ in range(3):
        assert target.ask("trim")["rows"][0]["allocator"] == allocator
        check_spinning(target)
