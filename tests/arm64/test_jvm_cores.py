"""Cores of JVMs on arm64, with the checks that the JVMs of this machine get."""
import functools
import subprocess

import pytest

from tests.arm64 import cross, kernel
from tests.arm64.cores import PACKAGES, make_cores
from tests.arm64.guest import JDK, NEWEST
from tests.arm64.jvms import JavaRun
from tests.arm64.test_cores import check_without_tables
from tests.harness import ROOT, functions, row
from tests.java import COLD, NEED_21, SOURCES, Jdk, find_jdks, java_frames, read_thread_dump
from tests.jvm.test_frames import COMPILING, check_locals, check_parked
from tests.jvm.test_owners import FAULTS, check_first_finding
from tests.jvm.test_stacks import check, check_steps

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("arm64 cores")]
NO_COLLECTION = "-XX:+UseSerialGC", "-Xmx256m", "-Xmn160m"
SIGNING = "-XX:UseBranchProtection=pac-ret"


def classes_of(*names):
    return find_jdks()[0].compile([SOURCES / f"{name}.java" for name in names], "-g")


def waiting(release, *flags):
    include = find_jdks()[0].home / "include"
    library = cross.build("waiting.c", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux")
    return JavaRun(release, classes_of("Waiting"), "Waiting", ("-Xbatch", *flags), ("2",), library,
                   wants_thread_dump=True)


def busy(release, *flags):
    return JavaRun(release, classes_of("Busy"), "Busy", flags, ("40",))


def deflaters(release, *flags):
    return JavaRun(release, classes_of("DeflaterLeak", "Driver"), "DeflaterLeak", (COLD, *flags),
                   batches=1)


@functools.lru_cache(maxsize=None)
def cores_of_17():
    return make_cores({
        "deflaters": deflaters(17, "-XX:+UseG1GC"),
        "waiting": waiting(17),
        "locals": JavaRun(17, classes_of("Locals"), "Locals", (*COMPILING, *NO_COLLECTION)),
        "busy": busy(17, "-Xbatch"),
        "busy interpreter": busy(17, "-Xint")}, packages=(*PACKAGES, JDK))


@functools.lru_cache(maxsize=None)
def cores_of_25():
    home = subprocess.check_output([ROOT / "scripts/fetch-jdks", ROOT / "build/jdks", "25"],
                                   text=True).strip()
    classes = Jdk(home).compile(NEED_21, "-g", "--enable-preview", "--source", 25)
    quiet = "--enable-preview", "--sun-misc-unsafe-memory-access=allow"
    return make_cores({
        "parked": JavaRun(25, classes, "Parked", (*quiet, "-XX:+UseZGC", SIGNING), ("3000",)),
        "waiting": waiting(25, "--enable-native-access=ALL-UNNAMED", SIGNING),
        "busy": busy(25, "-Xbatch", "-XX:-Inline", SIGNING)}, cpu=NEWEST)


def core_of(release, name):
    return (cores_of_17() if release == 17 else cores_of_25())[name]


def without_missing_library(result):
    return {**result, "warnings": [each for each in result["warnings"] if "library.so" not in each]}


@pytest.mark.parametrize("has_large_pages", [False, True])
def test_the_first_finding_is_the_fault(has_large_pages):
    core = core_of(17, "deflaters")
    if has_large_pages:
        core = make_cores({"": deflaters(17, "-XX:+UseG1GC")}, packages=(JDK,), cpu=NEWEST,
                          kernel=kernel.with_large_pages())[""]
    why = core.ask("why")
    check_first_finding(why, core.facts["grown"], *FAULTS["DeflaterLeak"])
    assert why["ledger"]["anonymous"] < 0.05 * why["total"]["bytes"]


@pytest.mark.parametrize("release", [17, 25])
def test_the_machine_code_gives_what_the_tables_give(release, tmp_path):
    check_without_tables(core_of(release, "waiting"), tmp_path)


@pytest.mark.parametrize("release", [17, 25])
def test_waiting_threads_match_the_thread_dump(release, tmp_path):
    core = core_of(release, "waiting")
    expected = {tid: each for tid, each in read_thread_dump(core.facts["threads"]).items()
                if each[1]}
    assert len(expected) >= 19
    threads = core.ask("threads")
    check(without_missing_library(threads), expected)
    for name in "compiled", "deoptimized":
        frames = {each["function"]: each for each in java_frames(row(threads, name=name))}
        assert frames["Waiting.middle"]["inlined"] and not frames["Waiting.middle"]["interpreted"]
    assert core.save(tmp_path / "saved").ask("threads")["rows"] == threads["rows"]


def test_locals_own_their_objects(tmp_path):
    core = core_of(17, "locals")
    for subject in core, core.save(tmp_path / "saved"):
        why, objects = subject.ask_all("why", "objects")
        check_locals(why)
        assert "Locals$Dead" not in [each["type"] for each in objects["rows"]]


@pytest.mark.parametrize("release, name", [(17, "busy"), (17, "busy interpreter"), (25, "busy")])
def test_busy_threads(release, name):
    threads = [each for each in core_of(release, name).ask("threads")["rows"]
               if any(function.startswith("Busy") for function in functions(each) if function) or
               each["name"].startswith("busy-")]
    whole = [check_steps(each) for each in threads if each["name"] != "main"]
    assert len(whole) == 40 and sum(whole) >= 36


def test_virtual_threads_under_generational_zgc():
    why, threads = core_of(25, "parked").ask_all("why", "threads")
    check_parked(why, 3000)
    assert [each["count"] for each in threads["tasks"]] == [3000, 300, 1]
    assert all(each["complete"] for each in threads["tasks"])
