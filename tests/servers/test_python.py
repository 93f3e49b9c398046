"""gunicorn with Flask, healthy and leaking, and the newest Python."""
import pytest

from tests.harness import Process, functions, row, wait_until
from tests.python.checks import TOGETHER, check_healthy, check_leaks, path_of
from tests.python.versions import OTHERS, SCRIPTS, find
from tests.servers.loads import free_port, get, is_listening


def test_gunicorn(start):
    port = free_port()
    master = start("/usr/bin/python3", "-B", "-m", "gunicorn", "--bind", f"127.0.0.1:{port}",
                   "--threads", 4, "--chdir", SCRIPTS, "flask_shop:app", is_silent=True)
    try:
        wait_until(lambda: is_listening(port), "gunicorn listens")
        get(port, "/", 200)
        worker = Process(int(master.proc(f"task/{master.pid}/children")))
        for process in master, worker:
            check_healthy(*process.ask_all("why", "leaks"))
        count = get(port, "/leak", 600)
        why, threads = worker.ask_all("why", "threads")
        family = master.ask("--tree", "why")
    finally:
        master.process.terminate()
        master.process.wait()
    for first in why["rows"][0], family["rows"][0]:
        assert path_of(first) == ("flask_shop.Audit.entries > N items (flask_shop.Audit) > "
                                  "Audit.body")
        assert first["bytes"] == pytest.approx(count * 20500, rel=0.05)
    assert "ThreadWorker.run" in functions(row(threads, tid=worker.pid))


@pytest.mark.parametrize("version", OTHERS[-2:])
def test_the_newest_python(start, version):
    target = start(find(version), SCRIPTS / "leaks.py", *TOGETHER)
    check_leaks(target.ask("why"), TOGETHER, target.facts["bytes"])
