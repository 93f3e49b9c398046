"""No command writes over a file that it reads, and no signal leaves a temporary file behind."""
import os
import shutil
import signal
import subprocess

import pytest

from tests.harness import TIMEOUT, WHYMEM, Target, build, run, wait_until


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    with Target(shutil.copy(build("mmap_leak.c"), folder / "program")) as target:
        target.gcore(folder).name.rename(folder / "core")
        target.save(folder / "base")
    (folder / "script").write_text("heap\n")
    (folder / "saving").write_text("save saving\n")
    (folder / "outer").write_text("source inner\n")
    (folder / "inner").write_text("heap -o outer\n")
    (folder / "map").write_text("1000 10 compiled\n")
    (folder / "link").symlink_to("core")
    (folder / "program-link").symlink_to("program")
    os.link(folder / "core", folder / "same")
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("line", [
    "core save core", "core save ./core", "core save link", "link save core", "core save same",
    "core why -o link", "core report -o same", "core diff base -o base",
    "core -o base -e diff\tbase", "core report --base base -o base", "core -f script -o script",
    "core source script -o script", "core -f saving", "core source outer",
    "core threads --perf-map map -o map", "core save map --perf-map map",
    "core why --exe program -o program", "core threads -o program", "core threads -o program-link",
    "core save program", "core report -o program"])
def test_an_input_is_not_written_over(originals, line):
    before = contents(originals)
    done = run(*line.split(" "), cwd=originals)
    assert done.returncode in (1, 2) and "which whymem reads" in done.stderr, done.stderr
    assert contents(originals) == before


def test_the_program_of_a_running_process_is_not_written_over(start, tmp_path):
    target = start(shutil.copy(build("mmap_leak.c"), tmp_path / "program"))
    before = contents(tmp_path)
    for command in ["why", "-o"], ["save"]:
        assert "which whymem reads" in target.run(*command, tmp_path / "program").stderr
    assert contents(tmp_path) == before


def test_the_result_of_save_does_not_replace_the_snapshot(ranks, tmp_path):
    assert ranks.run("save", "./new", "-o", "new", cwd=tmp_path).returncode == 2
    assert run(tmp_path / "new", "heap").returncode == 0


def test_a_later_command_may_replace_an_earlier_ones_base(ranks, tmp_path):
    assert len(ranks.ask_all("save base", "diff base", "save base", cwd=tmp_path)) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", [["save"], ["why", "-o"], ["report", "-o"]])
def test_a_signal_leaves_no_temporary_file(ranks, tmp_path, command, number):
    """strace sends it as whymem sets the new file's mode, or flushes it."""
    (tmp_path / "file").write_text("earlier")
    done = subprocess.run(
        ["strace", "-o", "/dev/null", "-e", f"inject=fchmod,fdatasync:signal={number}", WHYMEM,
         str(ranks.pid), *command, tmp_path / "file"], timeout=TIMEOUT,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert done.returncode == -number and contents(tmp_path) == {"file": b"earlier"}


def test_under_nohup_a_hangup_is_still_ignored(ranks, start, tmp_path):
    whymem = start("nohup", WHYMEM, ranks.pid, "-o", tmp_path / "file", is_silent=True)
    wait_until(lambda: any(tmp_path.iterdir()), "it has opened its output")
    whymem.process.send_signal(signal.SIGHUP)
    whymem.process.stdin.write(b"heap\nquit\n")
    assert whymem.process.wait(TIMEOUT) == 0 and "arena" in (tmp_path / "file").read_text()
