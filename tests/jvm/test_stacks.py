"""Java frames, against jstack's and against what the programs are known to do."""
import re
import signal
import subprocess

import pytest

from tests.harness import QUICK, Target, functions, row, wait_until
from tests.java import java_frames


def waiting(jdk, **options):
    return jdk.command("Waiting", jdk.library("waiting.c"), "2", **options)


def comparable(pairs):
    """Up to JDK 11, jstack makes up a suffix for a lambda's class. It prints UTF-16 badly."""
    return [(re.sub(r"/\w+\.|[^\0-~]+", ".", function), line) for function, line in pairs]


def steady_jstack(jdk, target):
    dumps = [None]
    wait_until(lambda: dumps.append(jdk.jstack(target.pid)) or dumps[-1] == dumps[-2] and
               target.settle(), "the stacks are steady")
    return {tid: thread for tid, thread in dumps[-1].items() if thread[1]}


def check(threads, expected):
    assert threads["warnings"] == []
    for tid, (name, frames) in expected.items():
        thread = row(threads, tid=tid)
        assert comparable((each["function"], each["line"]) for each in java_frames(thread)) == \
            comparable(frames), name
        assert comparable([(thread["name"], 0)]) == comparable([(name, 0)])
        assert thread["complete"], thread


def test_waiting_threads_match_jstack(jdk, dumping, tmp_path):
    target = dumping(*waiting(jdk))
    expected = steady_jstack(jdk, target)
    assert len(expected) >= 19
    check(target.ask("threads"), expected)
    check(target.ask_all("maps", "threads")[1], expected)
    check(target.ask("threads", "--max-pause", 0) | {"warnings": []}, expected)
    check(target.save(tmp_path / "saved").ask("threads"), expected)
    check(target.crash(by=signal.SIGABRT).ask("threads"), expected)


def test_with_libjvm_stripped(jdk, dumping, tmp_path):
    stripped = jdk.copy(tmp_path / "jdk", lambda path: subprocess.run(["strip", path], check=True))
    target = dumping(*waiting(stripped))
    expected = steady_jstack(jdk, target)
    assert row(target.ask("modules"), name="libjvm.so")["symbols"] == "dynsym"
    check(target.ask("threads"), expected)
    check(target.crash(by=signal.SIGABRT).ask("threads"), expected)


def test_each_kind_of_frame(jdk, start):
    target = start(*waiting(jdk, flags=["-Xbatch"]))
    steady_jstack(jdk, target)
    threads = target.ask("threads")
    for name in "compiled", "deoptimized":
        frames = {each["function"]: each for each in java_frames(row(threads, name=name))}
        assert frames["Waiting.middle"]["inlined"] and not frames["Waiting.middle"]["interpreted"]
        assert frames["Waiting.middle"]["file"] == "Waiting.java"
        assert frames["java.lang.Thread.run"]["interpreted"]
    called = [each for each in functions(row(threads, name="called back")) if "Waiting" in each]
    assert called[:5] == ["Java_Waiting_block", "Waiting.block", "Waiting.calledBack",
                          "Java_Waiting_callBack", "Waiting.callBack"]
    name = "a name of more than sixty-four bytes, with é, 漢 and 😀, that the kernel cuts"
    assert "Waiting.größe𝑥" in functions(row(threads, name=name))
    text = target.text("threads")
    assert re.search(r"Waiting.middle at Waiting.java:\d+ \(inlined\)", text)
    assert any(each["hidden"] for each in java_frames(row(threads, name="handled")))
    assert "LambdaForm$" not in text


def test_foreign_calls_and_virtual_threads(modern_jdk, start):
    target = start(*modern_jdk.command("Modern"))
    expected = steady_jstack(modern_jdk, target)
    threads = target.ask("threads")
    check(threads, {tid: each for tid, each in expected.items() if "ForkJoin" not in each[0]})
    names = [each for each in functions(row(threads, name="up"))
             if each and re.search(r"^Modern\.|^qsort_r$|^pause$", each)]
    assert names == ["pause", "Modern.pause", "Modern.compare", "qsort_r", "Modern.sort"]

    carrier, = [each for each in threads["rows"] if "Modern.yieldBelow" in functions(each)]
    frames = [(each["function"], each["line"]) for each in java_frames(carrier)]
    own = expected[carrier["tid"]][1]
    own = own[[name for name, _ in own].index("jdk.internal.vm.Continuation.run"):]
    assert comparable(frames[-len(own):]) == comparable(own)
    assert carrier["complete"] and functions(carrier).count("Modern.yieldBelow") == 51


def check_steps(thread):
    """Returns whether the stack is whole. Whatever it has must be true."""
    names = [each["function"] for each in reversed(java_frames(thread))]
    steps = [int(match[1]) for name in names if (match := re.match(r"Busy.*\.step(\d)", name))]
    steps = [step for step, name in zip(steps, [None, *steps]) if not step == name == 4]
    assert not steps or steps == list(range(steps[0], steps[0] + len(steps))), thread
    if thread["complete"]:
        assert names[:2] == ["Busy$Worker.run", "Busy$Worker.step0"], thread
    return thread["complete"]


@pytest.mark.repeats
@pytest.mark.parametrize("flags, count", [
    pytest.param([], 200 if QUICK else 500, id="default"),
    pytest.param(["-Xint"], 200, id="interpreted"),
    pytest.param(["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Busy$Worker::step0"],
                 500, id="returning", marks=pytest.mark.long),
    pytest.param(["-XX:TieredStopAtLevel=1", "-XX:-Inline"], 200, id="calls",
                 marks=pytest.mark.long)])
def test_busy_threads(jdk, start, flags, count):
    at_once = 25 if QUICK else 10
    target = start("nice", "-n10", *jdk.command("Busy", str(at_once), flags=flags))
    whole = []
    # On a busy machine a thread may not move between looks, so a close result needs more of them.
    while len(whole) < count or (sum(whole) < 0.95 * len(whole) and len(whole) < 5 * count):
        threads = [thread for thread in target.ask("threads")["rows"]
                   if thread["name"].startswith("busy-")]
        assert len(threads) == at_once
        whole += map(check_steps, threads)
    assert sum(whole) >= 0.95 * len(whole)
    assert target.tell() == "alive"


@pytest.mark.any_jdk
def test_a_stopped_jvm(jdk):
    with Target(*waiting(jdk)) as target:
        expected = steady_jstack(jdk, target)
        target.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: target.states() == {"T"}, "it has stopped")
        check(target.ask("threads"), expected)


def test_a_jvm_that_has_crashed(jdk, dumping):
    target = dumping(*waiting(jdk))
    core = target.crash("")
    crash = core.ask("why")["crash"]
    names = [each for each in functions(crash) if each and "Waiting" in each]
    assert names == ["Java_Waiting_fault", "Waiting.fault", "Waiting.main"] and crash["complete"]
