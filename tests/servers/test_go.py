"""A net/http service, healthy and leaking; Debian's Prometheus; and the newest Go."""
import re
import subprocess
import urllib.request

import pytest

from tests.debian import unpack
from tests.go import checks
from tests.go.checks import LEAKS, WHOLE
from tests.go.programs import RELEASES, build_go
from tests.harness import Subject, wait_until
from tests.servers.loads import free_port, is_listening
from tests.servers.tour import without_trim


def test_a_service(start):
    checks.check_service(start(build_go("service")))


def test_the_newest_go(start):
    program = build_go("leaks", release=RELEASES[-1])
    checks.check_all_leaks(start(program, *LEAKS).ask("why", *WHOLE))


@pytest.mark.long
def test_prometheus(start, tmp_path):
    """Debian's build is stripped, and has cgo."""
    port = free_port()
    (tmp_path / "prometheus.yml").touch()
    server = start(unpack("prometheus") / "usr/bin/prometheus", "--config.file=prometheus.yml",
                   f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=data",
                   cwd=tmp_path, stderr=subprocess.DEVNULL, is_silent=True)
    wait_until(lambda: is_listening(port) and (tmp_path / "data/wal").exists(), "it has started")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        goroutines = int(re.search(rb"(?m)^go_goroutines (\d+)", answer.read())[1])
    commands = "why", "leaks --fail-over 0", "threads", "sites", "objects"
    *results, _ = server.ask_all(*commands, f"save {tmp_path}/saved", flags=WHOLE)
    saved = Subject(tmp_path / "saved").ask_all(*commands, flags=("--sysroot", tmp_path / "data"))
    for live, again in zip(results, saved):
        assert without_trim(live["rows"]) == without_trim(again["rows"])
    why, leaks, threads, sites, _ = results
    checks.check_whole(why)
    assert not why["rows"][0]["needs_action"] and leaks["warnings"] == []
    assert sum(each["count"] for each in threads["tasks"]) == pytest.approx(goroutines, abs=10)
    assert all(each["complete"] for each in threads["rows"] + threads["tasks"])
    assert sites["profile"] == "Go"
