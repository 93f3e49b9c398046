"""tests/targets/blocking.c, and what must hold for its calls."""
import json

from tests.harness import build

NEVER = 10 ** 9  # milliseconds


def start_blocking(start, seccomp, *names, timeout=NEVER):
    # Lazy binding would take more of a stack than its threads have left.
    return start(build("blocking.c", "-Wl,-z,now"), seccomp, timeout, *names).settle()


def check_still_blocked(target):
    assert json.loads(target.settle().tell()) == {}


def check_natural_end(target):
    check_still_blocked(target)
    ended = json.loads(target.tell("end"))
    assert ended.keys() == target.facts.keys()
    assert {name: each for name, each in ended.items() if each[0] != each[1]} == {}


def check_timeouts(target, least, most):
    ended = json.loads(target.tell("wait"))
    assert ended.keys() == {name for name in target.facts if "+timed" in name}
    assert {name: (result, right, taken) for name, (result, right, taken) in ended.items()
            if result != right or not least <= taken < most} == {}
