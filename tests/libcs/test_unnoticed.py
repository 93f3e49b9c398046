"""The target cannot tell, on other versions of glibc either."""
import signal
import time

import pytest

from tests.harness import build
from tests.libcs.versions import libc

pytestmark = pytest.mark.parametrize("name", ["conda-2.28", "debian-trixie", "debian-forky"])


def test_a_sleep_goes_on(start, name):
    """From 2.41, a sleep goes through a function that any other call of libc's may use too."""
    target = start(build("unsuspecting.c", *libc(name)[0]), "loop", "sleep").settle()
    for command in ["record", "--for", "1ms"], ["heap", "--fork"], ["record", "--for", "1ms"]:
        assert target.ask(*command)["warnings"] == []
    time.sleep(0.05)
    target.process.send_signal(signal.SIGTERM)
    assert target.read_line() == "ended by 1"


@pytest.mark.parametrize("left", [160, 2048])
def test_a_stack_that_is_nearly_full(start, name, left):
    """From 2.42, the guard below a stack does not show in /proc/PID/maps."""
    target = start(build("unsuspecting.c", *libc(name)[0]), "near-guard", left).settle()
    assert bool(target.ask("heap", "--fork")["warnings"]) == (left == 160)
    target.run("record", "start")
    assert target.settle().process.poll() is None
