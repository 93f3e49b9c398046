"""A JVM that allocates and collects flat out never gets a confident wrong answer."""
import os

import pytest

from tests.java import check_right_or_approximate, find_jdks

RUNS = int(os.environ.get("SOAK", 1000)) // 10


@pytest.mark.parametrize("collector", ["G1", "Parallel", "Serial"])
def test_the_holder_is_right_or_approximate(start, collector):
    target = start(*find_jdks()[0].command("Crowded", "100000", "0", "2",
                                           flags=[f"-XX:+Use{collector}GC", "-Xmx96m"]))
    exact = [check_right_or_approximate(target.ask("why"), target.facts["bytes"])
             for _ in range(RUNS)]
    print(f"{collector}: {sum(exact)} of {RUNS} were exact")
    assert any(exact)
