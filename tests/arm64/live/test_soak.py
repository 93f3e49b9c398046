"""200 injections, and 210 kills of whymem or of its tracer."""
import random

import pytest

from tests.arm64.live.machine import Machine, check_alive, under_strace
from tests.harness import wait_until
from tests.soak.faults import is_let_go

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("soak")]
# A spinning target then leaves the emulated processors to whymem and the shell.
YIELDING = ["/usr/bin/chrt", "--idle", "0"]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """It has two processors, so that threads race."""
    with Machine(tmp_path_factory.mktemp("guest"), "newest", cores=2) as machine:
        yield machine


@pytest.fixture(scope="module")
def small_guest(tmp_path_factory):
    """With one processor, a spinning target costs nothing while whymem runs."""
    with Machine(tmp_path_factory.mktemp("guest"), "newest") as machine:
        yield machine


def record(target, action, number):
    """Emulated, a thread can stay in the loader for seconds, and whymem then changes nothing."""
    options = ["--sample", "4k"] * (action == "start" and number % 2)
    for _ in range(10):
        done = target.run("record", action, *options)
        if "none of its threads was at a point" not in done.stderr:
            break
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_injections_beside_a_working_thread(guest, libc):
    program = (guest.build if libc == "glibc" else guest.build_on_musl)("enduring.c")
    for number in range(65):
        with guest.running(program, 100) as target:
            for action in ["start"] if number % 5 else ["start", "stop"]:
                record(target, action, number)
                assert target.count() == 0


def test_injections_into_a_thread_that_checks_its_registers(guest):
    for number, way in enumerate(["running", "sleep", "read", "epoll"] * 15):
        with guest.running("arm64/registers.c", way, prefix=YIELDING) as target:
            record(target, "start", number)
            check_alive(target if way == "running" else target.settle())


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_injections_while_all_threads_spin(guest, libc):
    build = guest.build if libc == "glibc" else guest.build_on_musl
    for number in range(5):
        with guest.running(build("spinning.c"), build("plugin.c", "-shared", "-fPIC"),
                           prefix=YIELDING) as target:
            for action in "start", "stop":
                record(target, action, number)
                check_alive(target)


def try_killing(guest, way, job, step):
    """Kills the tracer at its STEP-th request, and gives the requests that it has made."""
    with guest.running("arm64/registers.c", way, prefix=YIELDING) as target:
        guest.run(under_strace(f"ptrace:signal=KILL:when={step}", target, *job.split()))
        wait_until(lambda: is_let_go(target), "the target is let go")
        check_alive(target if way == "running" else target.settle())
    return guest.text(r"sed -n 's/.*ptrace(PTRACE_\([A-Z_]*\).*/\1/p' /tmp/strace").split()


@pytest.mark.parametrize("way, job", [("running", "heap --fork"), ("running", "record start"),
                                      ("sleep", "heap --fork"), ("sleep", "record start"),
                                      ("read", "trim")])
def test_the_tracer_is_killed_at_each_step(small_guest, way, job):
    """It dies after the first 15 requests that change the thread, and after the last 15."""
    guest = small_guest
    requests = try_killing(guest, way, job, 65535)
    steps = [step for step, request in enumerate(requests[:-1], 2)
             if not request.startswith(("GET", "PEEK", "POKE"))]
    assert len(steps) >= 20
    for step in steps[:15] + steps[-15:]:
        # It may need fewer requests this time.
        while len(try_killing(guest, way, job, step)) < step:
            step -= 1
        assert "killed by SIGKILL" in guest.text("grep killed /tmp/strace")


def test_whymem_is_killed_at_random(guest):
    generator = random.Random(20)
    jobs = ["record start", "record stop", "heap --fork", "heap --track", "heap", "trim"]
    with guest.running("enduring.c", 2000, prefix=YIELDING) as target:
        for signals in range(1, 61):
            guest.run(f"whymem {target.pid} {generator.choice(jobs)} & "
                      f"sleep {generator.random() * 0.5:.3f}; kill -34 {target.pid}; kill -9 $!; "
                      "wait $!; while pidof whymem; do sleep 0.05; done")
            wait_until(lambda: target.count() == signals and is_let_go(target), "it is unharmed")
