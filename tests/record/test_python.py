"""Native memory is charged to the Python line that asked for it."""
import subprocess

import pytest

from tests import conda
from tests.harness import RECORDER, TARGETS, build, functions

VERSIONS = [None, *(pytest.param(f"python={version}", marks=pytest.mark.long)
                    for version in ("3.9", "3.10", "3.12", "3.13", "3.14")),
            pytest.param("python-freethreading=3.14", marks=pytest.mark.long)]


def command_for(package):
    program = conda.unpack(package) / "bin/python3" if package else "/usr/bin/python3"
    return program, "-B", TARGETS / "python_sites.py"


def leading(site):
    return site["frames"][site["leading_frame"]]


@pytest.mark.parametrize("package", VERSIONS)
def test_each_site_has_its_line(start, package):
    check_sites(start(*command_for(package)), package)


def check_sites(target, package=None):
    target.ask("record", "start")
    # The free-threaded build takes its objects from a mimalloc of its own, and not from malloc.
    names = ["without_the_gil", "in_a_generator", "in_a_thread"]
    names += ["large_objects"] * ("freethreading" not in (package or ""))
    stated = {name: tuple(map(int, target.tell(name).split())) for name in names}
    target.tell("recompiled")
    assert target.tell("forked") == "0 0"
    sites = target.ask("sites", "--top", "0")["rows"]
    sites = [each for each in sites if each["kind"] == "block"]
    for name, (line, size) in stated.items():
        caller = "Thread.run" if name == "in_a_thread" else name
        own = [each for each in sites if leading(each)["line"] == line and
               {caller, caller.split(".")[-1]} & set(functions(each)) and
               ("<module>" in functions(each)) == (name != "in_a_thread")]
        assert sum(each["bytes"] for each in own) == pytest.approx(size, rel=0.06), name
        assert all(leading(each)["kind"] == "python" and each["complete"] and
                   leading(each)["file"].endswith("python_sites.py") for each in own)
    made = {leading(each)["function"]: each["bytes"] for each in sites if each["bytes"] >= 10_000}
    assert [made.get(f"made_{number}") for number in range(50)] == list(range(10_000, 10_050))


@pytest.mark.parametrize("package", VERSIONS)
def test_python_ends_while_its_daemon_threads_allocate(start, package):
    for _ in range(3):
        target = start(*command_for(package), env={"LD_PRELOAD": str(RECORDER)})
        target.tell("exit_with_daemons")
        assert target.process.wait(20) == 7


def test_python_is_unloaded_after_it_ran_in_a_destructor(start):
    flags = subprocess.check_output(["/usr/bin/python3-config", "--includes", "--ldflags",
                                     "--embed"], text=True).split()
    plugin = build("python/unloading.c", "-DPLUGIN", "-shared", "-fPIC", *flags)
    target = start("python/unloading.c", plugin, env={"LD_PRELOAD": str(RECORDER)})
    assert target.tell() == "unloaded"
