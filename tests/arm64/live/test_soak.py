"""200 injections and 200 kills, with two processors so that threads race."""
import itertools
import random

import pytest

from tests.arm64.live.machine import Machine, check_alive, under_strace
from tests.harness import wait_until
from tests.soak.faults import is_let_go

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("soak")]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("guest"), "newest", cores=2) as machine:
        yield machine


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_injections(guest, libc):
    build = guest.build if libc == "glibc" else guest.build_on_musl
    for number in range(50):
        with guest.running(build("spinning.c"), build("plugin.c", "-shared", "-fPIC"),
                           prefix=["/usr/bin/nice"]) as target:
            options = ["--sample", "4k"] * (number % 2)
            assert target.ask("record", "start", *options)["state"] == "recording"
            check_alive(target)
            assert target.ask("record", "stop")["state"] == "stopped"
            check_alive(target)


@pytest.mark.parametrize("way, job, stride", [
    ("running", "heap --fork", 3), ("running", "record start", 6), ("sleep", "heap --fork", 3),
    ("sleep", "record start", 6), ("read", "trim", 2)])
def test_the_tracer_is_killed_at_each_step(guest, way, job, stride):
    """After the first 30 steps, it takes one in STRIDE."""
    for kills, step in enumerate(itertools.chain(range(1, 30), itertools.count(30, stride))):
        with guest.running("arm64/registers.c", way, prefix=["/usr/bin/nice"]) as target:
            guest.run(under_strace(f"ptrace:signal=KILL:when={step}", target, *job.split()))
            was_killed = "killed by SIGKILL" in guest.read("/tmp/strace")
            wait_until(lambda: is_let_go(target), "the target is let go")
            check_alive(target if way == "running" else target.settle())
        if not was_killed:
            break
    print(f"{kills} kills")
    assert kills >= 40


def test_whymem_is_killed_at_random(guest):
    generator = random.Random(20)
    jobs = ["record start", "record stop", "heap --fork", "heap --track", "heap", "trim"]
    with guest.running("enduring.c", 2000, prefix=["/usr/bin/nice"]) as target:
        for signals in range(1, 61):
            guest.run(f"whymem {target.pid} {generator.choice(jobs)} & "
                      f"sleep {generator.random() * 0.5:.3f}; kill -34 {target.pid}; kill -9 $!; "
                      "wait $!; while pidof whymem; do sleep 0.05; done")
            wait_until(lambda: target.count() == signals and is_let_go(target), "it is unharmed")
