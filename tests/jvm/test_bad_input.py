"""JVMs that cannot be read, or not fully: the native answers stay, and a warning says why."""
import signal
import subprocess

import pytest

from tests.harness import Subject, build, functions, row, wait_until
from tests.java import java_frames
from tests.scribbling import scribble


def check_native(subject, cause):
    why, threads, heap = subject.ask_all("why", "threads", "heap")
    assert any(cause in each for each in why["warnings"]), why["warnings"]
    assert cause in " ".join(subject.ask("threads")["warnings"])
    assert sum(why["ledger"].values()) == why["total"]["bytes"] > 0 and heap["total"]["blocks"] > 0
    assert all(functions(each) for each in threads["rows"])
    return why, threads


def test_a_jvm_that_is_starting(jdk, tmp_path):
    flags = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup"]
    with subprocess.Popen(jdk.command("Idle", flags=flags), cwd=tmp_path) as process:
        try:
            wait_until(lambda: list(tmp_path.glob("vm.paused.*")), "it has paused")
            why, _ = check_native(Subject(process.pid), "still starting")
        finally:
            process.kill()
    assert why["ledger"]["java-heap"] == 0


def test_every_moment_of_its_start(jdk):
    with subprocess.Popen(jdk.command("Idle"), stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as process:
        def is_ready():
            done = Subject(process.pid).run("-e", "why", "-e", "threads")
            return "Idle.main" in done.stdout

        wait_until(is_ready, "it runs main")
    assert process.returncode == 0


def test_a_jvm_in_a_collection(jdk, start):
    target = start("nice", "-n10", *jdk.command("Collecting", flags=["-XX:+UseParallelGC"]))
    results = []
    wait_until(lambda: results.append(target.ask("threads")) or results[-1]["warnings"],
               "it is caught collecting")
    assert "in a garbage collection" in results[-1]["warnings"][0]
    main, = [each for each in results[-1]["rows"] if "Collecting.main" in functions(each)]
    assert main["complete"] and "java.lang.System.gc" in functions(main)
    assert target.ask("why")["ledger"]["java-heap"] > 40_000_000


@pytest.mark.any_jdk
@pytest.mark.parametrize("field, has_frames",
                         [(b"_scopes_pcs_offset", False), (b"_subklass", True)])
def test_an_unknown_layout(jdk, start, tmp_path, field, has_frames):
    def rename(path):
        path.write_bytes(path.read_bytes().replace(field + b"\0", field[:-1] + b"X\0"))

    target = start(*jdk.copy(tmp_path / "jdk", rename).command("Idle"))
    why, threads = check_native(target.settle(), f"::{field.decode()}")
    assert any(map(java_frames, threads["rows"])) == has_frames
    assert (why["ledger"]["java-heap"] > 0) != has_frames


@pytest.mark.any_jdk
@pytest.mark.parametrize("name, cause", [("libj9vm29.so", "OpenJ9"),
                                         ("libjvm.so", "does not export HotSpot's tables")])
def test_another_jvm(start, tmp_path, name, cause):
    (tmp_path / name).write_bytes(build("plugin.c", "-shared", "-fPIC").read_bytes())
    check_native(start("lost_blocks.c", env={"LD_PRELOAD": str(tmp_path / name)}), cause)


def test_a_core_without_its_files(jdk, dumping, tmp_path):
    core = dumping(*jdk.command("Idle")).settle().crash(by=signal.SIGABRT)
    threads = core.ask("threads", "--sysroot", tmp_path)
    if jdk.release == 8:
        assert any("the file libjvm.so" in each for each in threads["warnings"])
    else:
        assert "Idle.main" in functions(row(threads, name="main"))


@pytest.mark.parametrize("kinds", [{"java-heap"}, {"jvm-metaspace", "jvm-other"}])
def test_a_damaged_heap_or_metaspace(jdk, start, tmp_path, kinds):
    saved = start(*jdk.command("Holders", jdk.library("jnihold.c"))).save(tmp_path / "saved")
    resident = saved.ask("why")["total"]["bytes"]
    for damaged in scribble(saved, kinds, 5, 1500):
        why, _, _ = damaged.ask_all("why", "owners", "blocks --by type")
        assert why["total"]["bytes"] == resident
    assert why["capture"]["approximate"] or "java-heap" not in kinds
    saved.name.unlink()
