"""`watch --above`, and the peak that `why` reports."""
import contextlib
import json
import re
import shlex
import signal
import subprocess

import pytest

from tests.harness import MIB, TIMEOUT, WHYMEM, Subject, build


@contextlib.contextmanager
def watching(target, *options):
    with subprocess.Popen([WHYMEM, str(target.pid), "--json", "watch", *options],
                          stdout=subprocess.PIPE) as whymem:
        try:
            assert not json.loads(whymem.stdout.readline())["above"]
            yield whymem
        finally:
            whymem.kill()


def spike_until_caught(target, whymem, size):
    """A busy machine may make whymem miss one, but no snapshot may be without it."""
    for _ in range(20):
        target.tell(f"{size} 200")
        with contextlib.suppress(subprocess.TimeoutExpired):
            whymem.wait(0.1)
            break
    assert whymem.wait(TIMEOUT) == 0
    return [json.loads(line) for line in whymem.stdout]


@pytest.mark.parametrize("option", ["", "--max-pause none", "--fork", "--track"])
def test_the_snapshot_has_the_spike(start, tmp_path, option):
    target = start("spiking.c")
    with watching(target, "--above", "48M", "--then", f"save {tmp_path}/spike {option}") as whymem:
        *_, tick, saved = spike_until_caught(target, whymem, 64)
    assert tick["above"] and tick["total"]["bytes"] > 46 * MIB
    assert saved["capture"]["method"] == ("fork" if option == "--fork" else "stopped")
    # The program may be stopped before it has stored the pointer.
    first = Subject(tmp_path / "spike").ask("why")["rows"][0]
    assert first["bytes"] > 44 * MIB and first["verdict"] == "held"


def test_a_missed_spike_is_reported_and_the_next_is_caught(start):
    target = start("spiking.c")
    with watching(target, "--every", "20ms", "--above", "48M", "--then", "why") as whymem:
        whymem.send_signal(signal.SIGSTOP)
        target.tell("64 0")
        whymem.send_signal(signal.SIGCONT)
        while not (tick := json.loads(whymem.stdout.readline()))["warnings"]:
            assert tick["tick"] < 10
        assert re.match(r"a spike of 6\d\.\d MiB was missed", tick["warnings"][0])
        why = spike_until_caught(target, whymem, 64)[-1]
    assert why["command"] == "why" and why["total"]["bytes"] > 46 * MIB


def test_a_process_that_is_above_already(ranks):
    tick, why = ranks.ask_all("watch --count 1 --above 1M --then why")
    assert tick["above"] and tick["total"]["bytes"] == why["total"]["bytes"]


def test_a_share_of_the_limit_counts_the_whole_cgroup(cgroup, start):
    """The limit is 400 MiB, and another process has 100 of them."""
    enter = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"]
    start(*enter, build("writer.c"), 100, 1)
    target = start(*enter, build("spiking.c"))
    with watching(target, "--above", "40%", "--then", "why") as whymem:
        target.tell("40 100")
        assert whymem.poll() is None
        why = spike_until_caught(target, whymem, 80)[-1]
    assert 50 * MIB < why["total"]["bytes"] < 90 * MIB


@pytest.mark.parametrize("share", ["0%", "101%", "many%", "%"])
def test_a_share_that_is_none(ranks, share):
    done = ranks.run("watch", "--above", share)
    assert done.returncode == 2 and "is not a share" in done.stderr


def test_why_gives_the_command_that_catches_the_next_peak(start, tmp_path):
    target = start("spiking.c")
    assert not any("peak of" in each for each in target.ask("why")["notes"]
                   if "process has" in each)
    target.tell("96 0")
    why = target.settle().ask("why")
    assert why["total"]["peak_bytes"] == 1024 * int(re.search(r"VmHWM:\s+(\d+)",
                                                              target.proc("status"))[1])
    note, = [each for each in why["notes"] if "peak" in each]
    assert note in target.save(tmp_path / "saved").ask("why")["notes"]
    command = re.search(r"`whymem \d+ watch (.*)`", note)[1]
    with watching(target, *shlex.split(command.replace("spike", f"{tmp_path}/spike"))) as whymem:
        spike_until_caught(target, whymem, 96)
    assert Subject(tmp_path / "spike.core").ask("why")["total"]["bytes"] > 60 * MIB
