"""Python and Node.js, each with a handler that keeps 100,000 bytes for each request to /leak."""
import pytest

from tests.harness import MIB, TARGETS, functions, row
from tests.servers.loads import get, wrk
from tests.servers.tour import tour

KEPT = 100000


def count_kept(sites):
    """The handler's stack changes when a JIT compiles it."""
    return sum(each["blocks"] for each in sites["rows"]
               if each["bytes"] == pytest.approx(each["blocks"] * KEPT, rel=0.01))


@pytest.mark.parametrize("program, script, owner, loop", [
    ("/usr/bin/python3", "shop.py", "__main__.KEPT", "_PyEval_EvalFrameDefault"),
    ("node", "node/shop.js", "kept in shop.js", "uv_run")], ids=["python", "node"])
def test_runtime(start, tmp_path, program, script, owner, loop):
    server = start(program, TARGETS / script)
    port = server.facts["port"]
    first = get(port, "/leak", 1000)
    with wrk(port):
        before, after = tour(server, tmp_path, lambda: get(port, "/leak", 100))
    last = get(port)
    for results in before, after:
        finding = results["why"]["rows"][0]
        assert (finding["verdict"], finding["owner"]) == ("held", owner)
        assert finding["bytes"] > first * KEPT
        assert results["heap"]["total"]["bytes"] > first * KEPT
        assert results["leaks"]["total"]["bytes"] < MIB
        assert loop in functions(row(results["threads"], tid=server.pid))
    assert row(after["diff"], by="owner", name=owner)["bytes"] > 0.8 * 100 * KEPT
    assert 100 <= count_kept(after["sites"]) <= 1.01 * (last - first)
    assert 100 <= count_kept(after["timed"]) <= 1.01 * (last - first - 100)
