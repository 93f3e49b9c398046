"""`make soak`: SOAK injections into fresh processes, and as many cycles on one of each kind."""
import random
import subprocess
import time

import pytest

from tests.harness import WHYMEM, wait_until
from tests.java import find_jdks
from tests.recording import check_spinning, start_spinning
from tests.soak.faults import COUNT


class Native:
    def __init__(self, start):
        self.target = start_spinning(start)

    def check(self):
        check_spinning(self.target)


class Musl(Native):
    def __init__(self, start):
        self.target = start_spinning(start, compiler="musl-gcc")


class Java:
    def __init__(self, start):
        self.target = start("nice", "-n10", *find_jdks()[0].command("Loaded"))

    def check(self):
        assert self.target.tell() == "alive"


@pytest.mark.parametrize("kind", [Native, Musl, Java])
def test_fresh_processes(start, kind):
    for _ in range(COUNT // 2):
        program = kind(start)
        assert program.target.ask("record", "start")["state"] == "recording"
        program.check()
        assert program.target.ask("record", "status")["total"]["blocks"] > 0
        program.target.end()


@pytest.mark.parametrize("kind", [Native, Musl, Java])
def test_cycles(start, kind):
    program = kind(start)
    for cycle in range(COUNT):
        options = ["--sample", "4k"] * (cycle % 2)
        assert program.target.ask("record", "start", *options)["state"] == "recording"
        program.check()
        assert program.target.ask("record", "stop")["total"]["bytes"] == 0
    program.check()


@pytest.mark.parametrize("kind", [Native, Musl, Java])
def test_whymem_killed_meanwhile(start, kind):
    generator = random.Random(3)
    for _ in range(COUNT // 10):
        program = kind(start)
        for action in "start", "stop", "start":
            with subprocess.Popen([WHYMEM, str(program.target.pid), "record", action],
                                  stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as whymem:
                time.sleep(generator.random() * 0.03)
                whymem.kill()
            program.check()
        wait_until(lambda: program.target.run("record", "start").returncode == 0, "it records")
        program.check()
        program.target.end()


@pytest.mark.parametrize("kind", [Native, Java])
def test_trimming(start, kind):
    program = kind(start)
    for _ in range(COUNT):
        assert program.target.ask("trim")["rows"][0]["allocator"] == "glibc"
        program.check()
