"""The build for arm64, under qemu's user mode, must give the answers of this machine's build."""
import json
import signal

import pytest

from tests.arm64.live.machine import WHYMEM
from tests.arm64.test_cores import cores
from tests.harness import ROOT, Subject, build, execute, run
from tests.java import COLD, find_jdks

pytestmark = pytest.mark.xdist_group("arm64 cores")
COMMANDS = "why", "threads", "heap", "leaks", "owners", "maps", "blocks --by type"


def on_arm64(*arguments):
    done = run(WHYMEM, *arguments, program="qemu-aarch64")
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_same(path, *options, commands=COMMANDS):
    lines = on_arm64(path, "--json", *options, *execute(*commands)).splitlines()
    results = Subject(path).ask_all(*commands, flags=options)
    for line, result in zip(lines, results, strict=True):
        assert json.loads(line) == result
    return results


@pytest.mark.parametrize("source, flags, arguments", [
    ("stacks.c", ["-g"], ["handler", 1]),
    pytest.param("typed.cpp", ["-g"], [], marks=pytest.mark.long),
    pytest.param("stacks.c", ["-static"], ["named", b"\xff\xc2\x9b\xe2\x80\xae"],
                 marks=pytest.mark.long)])
def test_cores_and_snapshots_of_x86_64(dumping, tmp_path, source, flags, arguments):
    target = dumping(build(source, *flags), *[each if isinstance(each, bytes) else str(each)
                                              for each in arguments])
    if source == "typed.cpp":
        target.grow(1)
    saved, by_gdb = target.settle().save(tmp_path / "saved"), target.gcore(tmp_path)
    for subject in saved, by_gdb, target.crash():
        threads = check_same(subject.name)[1]
        assert all(each["complete"] for each in threads["rows"])


def test_a_snapshot_of_format_3():
    check_same(ROOT / "tests/e2e/format-3.zst", commands=["why", "threads"])


@pytest.mark.long
def test_a_jvm_of_x86_64(dumping):
    target = dumping(*find_jdks()[0].command("DeflaterLeak", flags=[COLD, "-Xmx64m"]))
    target.grow(1)
    why, _ = check_same(target.crash(by=signal.SIGABRT).name, commands=["why", "threads"])
    assert why["rows"][0]["owner"] == "DeflaterLeak.SESSIONS"


@pytest.mark.parametrize("name", ["unusual", pytest.param("typed.c", marks=pytest.mark.long)])
def test_what_arm64_saves_opens_here(name, tmp_path):
    core = cores()[name]
    # --sysroot needs openat2, which qemu 7.2 does not pass on.
    files = "--exe", core.program, "--debug-dir", core.root / "usr/lib/aarch64-linux-gnu"
    from_core = check_same(core.name, *files)
    on_arm64(core.name, *files, "save", tmp_path / "saved")
    for result, expected in zip(check_same(tmp_path / "saved"), from_core):
        assert result["rows"] == expected["rows"]
