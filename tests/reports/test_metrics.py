"""`watch --format prometheus`, against promtool, node_exporter and /proc."""
import contextlib
import http.client
import re
import socket
import subprocess

import pytest

from tests.debian import unpack
from tests.harness import MIB, TIMEOUT, WHYMEM, wait_until
from tests.reports.tools import PROCESS_AS_TEXT, awkward_program

WATCH = ["watch", "--format", "prometheus"]


def check(text):
    promtool = unpack("prometheus") / "usr/bin/promtool"
    done = subprocess.run([promtool, "check", "metrics"], input=text,
                          capture_output=True, encoding="utf-8", timeout=TIMEOUT)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
    return text


def resident(text):
    found = re.findall(r'^whymem_resident_bytes{.*kind="([\w-]+)".*} (\S+)$', text, re.M)
    return {kind: float(value) for kind, value in found}


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("options, kind", [([], "malloc"), (["--full"], "malloc-used")])
def test_the_kinds_sum_to_what_is_resident(start, options, kind):
    target = start("session_registry.cpp")
    stated = target.grow(1)
    text, total = target.settle().steadily(target.text, *WATCH, "--count", 1, *options)
    kinds = resident(check(text))
    assert sum(kinds.values()) == total
    assert stated < kinds[kind] < stated + 8 * MIB


def test_the_file_is_always_whole_and_says_when_the_process_is_gone(start, tmp_path):
    target, path, link = start("session_registry.cpp"), tmp_path / "a.prom", tmp_path / "link"
    path.write_text("old\n")
    link.symlink_to(path)
    with running(WHYMEM, target.pid, *WATCH, "--every", "1ms", "-o", link, umask=0o077) as watcher:
        wait_until(lambda: path.read_text() != "old\n", "the first tick")
        seen = set()

        def has_read_many():
            seen.add(path.stat().st_mtime_ns)
            assert re.search(r"\nwhymem_swapped_bytes{.*} \d+\n\Z", path.read_text())
            assert list(tmp_path.glob("*.prom")) == [path]
            return len(seen) > 50

        wait_until(has_read_many, "many ticks")
        stated = target.grow(1)
        wait_until(lambda: resident(path.read_text())["malloc"] > stated, "the growth shows")
        assert check(path.read_text()).count("# TYPE whymem_up") == 1
        target.end()
        assert watcher.wait(TIMEOUT) == 0
    assert re.findall(r"^(\w+){.*} (\d+)", check(path.read_text()), re.M) == [("whymem_up", "0")]
    assert path.stat().st_mode & 0o777 == 0o644
    assert sorted(tmp_path.iterdir()) == [path, link] and link.is_symlink()


def test_an_action_prints_elsewhere(start, tmp_path):
    path = tmp_path / "a.prom"
    text = start("lost_blocks.c").text(*WATCH, "-o", path, "--above", 1, "--then", "why")
    assert "Resident" in text and resident(check(path.read_text()))


def test_node_exporter_serves_an_awkward_name(start, tmp_path):
    target = start(awkward_program(tmp_path), "worker", "text").settle()
    _, total = target.steadily(target.text, *WATCH, "--count", 1, "-o", tmp_path / "a.prom")
    check((tmp_path / "a.prom").read_text())
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()

    def is_listening():
        with socket.socket() as client:
            return client.connect_ex((host, port)) == 0

    with running(unpack("prometheus-node-exporter") / "usr/bin/prometheus-node-exporter",
                 f"--web.listen-address={host}:{port}", "--collector.disable-defaults",
                 "--collector.textfile", f"--collector.textfile.directory={tmp_path}"):
        wait_until(is_listening, "node_exporter listens")
        connection = http.client.HTTPConnection(host, port, timeout=TIMEOUT)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    assert "\nnode_textfile_scrape_error 0\n" in text
    assert sum(resident(text).values()) == total
    name = re.search(rf'^whymem_up{{pid="{target.pid}",process="(.*)"}} 1$', text, re.M)[1]
    assert re.sub(r"\\(.)", r"\1", name) == PROCESS_AS_TEXT
