"""What someone on call would do to a server: every command, a recording, a save and a diff."""
import json
import os
import signal
import time

import pytest

from tests.harness import TIMEOUT, WHYMEM, Subject, Target, execute, row, wait_until
from tests.heap_checks import check_findings_add_up

SECONDS = float(os.environ.get("RECORD_SECONDS", 3))
# On a busy machine, a copy within the default pause would be approximate now and then.
WHOLE = ("--max-pause", "none")


def leading_function(site):
    return site["frames"][site["leading_frame"]]["function"]


def without_trim(rows):
    """Only a running process can be trimmed, so the advice on free memory differs."""
    return [{**each, "advice": None} if "trimmable_bytes" in each else each for each in rows]


def look(server, folder, name, *more):
    """Runs the commands on one snapshot, which is saved as NAME, and gives their results."""
    stack = next(each for each in server.ask("maps")["rows"] if each["kind"] == "thread-stack" and
                 each["resident_bytes"] and f"thread {server.pid} " in each["label"])
    address = f"{int(stack['end'], 16) - 4096:x}"
    commands = ["why", "maps", "heap", "blocks --by type", "owners", "leaks", f"who {address}",
                f"dump {address}", "threads", "modules", *more]
    saved = folder / name
    answers = server.ask_all(*commands, f"save {saved}", flags=WHOLE)
    results = {each["command"]: each for each in answers}
    why = results["why"]
    assert why["total"]["bytes"] == sum(why["ledger"].values()) == results["maps"]["total"]["bytes"]
    check_findings_add_up(why)
    assert not why["capture"]["approximate"]
    assert row(results["threads"], tid=server.pid)["frames"]

    reopened = Subject(saved)
    for again in reopened.ask_all(*commands):
        assert without_trim(again["rows"]) == without_trim(results[again["command"]]["rows"])
    assert "Resident" in reopened.text(*execute(*commands, f"report -o {saved}.html"))
    return results


def record_while(server, during):
    """The result of a `record --for` that Ctrl-C ends once DURING has returned."""
    with Target(WHYMEM, str(server.pid), "record", "--for", "1h", "--json", *WHOLE,
                is_silent=True) as whymem:
        wait_until(lambda: server.ask("record", "status")["state"] == "recording", "it records")
        during()
        whymem.process.send_signal(signal.SIGINT)
        output = whymem.process.stdout.read()
        assert whymem.process.wait(TIMEOUT) == 0
    return json.loads(output)


def tour(server, folder, during=lambda: None):
    """Gives the results from before a recording and at its end, and as "timed" a second one's.

    DURING is called as each of them begins.
    """
    before = look(server, folder, "before")
    assert len(server.ask_all("watch --every 100ms --count 2")) == 2
    assert server.ask("record", "start")["state"] == "recording"
    during()
    time.sleep(SECONDS)
    after = look(server, folder, "after", "sites", "record status")
    assert after["record"]["total"]["dropped_blocks"] == 0
    after["diff"] = server.ask("diff", folder / "before", *WHOLE)
    assert after["diff"]["total"]["before_bytes"] == before["why"]["total"]["bytes"]
    assert server.ask("record", "pause")["state"] == "paused"
    assert server.ask("record", "stop")["state"] == "stopped"
    after["timed"] = record_while(server, during)
    assert server.ask("record", "status")["state"] == "stopped"

    least = server.rollup()
    resident = server.ask("--fork", "why")["total"]["bytes"]
    least, most = sorted([least, server.rollup()])
    assert resident == pytest.approx((least + most) / 2, abs=most - least + most / 4)
    assert server.tracer() == 0
    return before, after
