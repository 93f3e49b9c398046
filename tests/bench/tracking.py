"""The longest stop with --track, and the longest time for which the target itself stands still."""
import statistics

from tests.bench.measure import interleave
from tests.harness import Target, build
from tests.java import find_jdks


def pause(target, *options):
    heap = target.ask("heap", *options)
    assert not heap["capture"]["approximate"]
    assert heap["capture"]["method"] == ("track" if "--track" in options else "stopped")
    return heap["capture"]["pause_ms"]


def tracking():
    program = build("writer.c")
    with Target(program, "3072", "20000") as target:
        tracked, plain = map(statistics.median, interleave(
            lambda: pause(target, "--track"), lambda: pause(target, "--max-pause", "none"),
            count=3))
    yield ("pause with --track, 3 GiB: of the plain one", tracked / plain, "<=", 0.05,
           f"{tracked:.1f} ms, plain {plain:.0f} ms")

    with Target(program, "8192", "20000") as target:
        target.tell()
        pauses, gaps = zip(*((pause(target, "--track"), int(target.tell()) / 1000)
                             for _ in range(3)))
    yield ("pause with --track, 8 GiB: milliseconds", statistics.median(pauses), "<=", 20,
           f"the program's own longest gap was {statistics.median(gaps):.0f} ms")

    flags = ["-Xms8g", "-Xmx8g", "-XX:+AlwaysPreTouch"]
    with Target(*find_jdks()[0].command("Crowded", "1000000", "6144", "1", flags=flags)) as target:
        pauses = [pause(target, "--track") for _ in range(3)]
    yield ("the same, a busy Java heap of 8 GiB", statistics.median(pauses), "<=", 100,
           ", ".join(f"{each:.0f} ms" for each in pauses))
