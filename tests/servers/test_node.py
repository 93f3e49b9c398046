"""Express on the newest Node.js, healthy and leaking, and other libraries that are healthy."""
import pytest

from tests.harness import MIB
from tests.node.checks import WHOLE, check_healthy, count_in_heap_snapshot, counts_of
from tests.node.versions import INSTALLED, OTHERS, find, start_script, with_libraries
from tests.servers.loads import get

VERSIONS = INSTALLED, *OTHERS


@pytest.mark.parametrize("version", [
    *(pytest.param(each, marks=pytest.mark.long) for each in VERSIONS[:-1]), VERSIONS[-1]])
def test_express(version):
    with start_script(find(version), "express_shop.js",
                      env=with_libraries("express@4.21.2")) as server:
        get(server.facts["port"], "/", 1000)
        check_healthy(*server.ask_all("why --top 0", "leaks", flags=WHOLE))
        count = get(server.facts["port"], "/leak", 600)
        first = server.ask("why", *WHOLE)["rows"][0]
    assert first["path"] == ["audit in express_shop.js", f"{count} elements (Object)",
                             "Object.request", "IncomingMessage.report"]
    assert first["needs_action"] and 32768 < first["bytes"] / count < 45000


@pytest.mark.long
@pytest.mark.parametrize("version", VERSIONS)
def test_fastify_ws_and_eslint(version, tmp_path):
    libraries = with_libraries("fastify@4.29.1", "ws@8.18.2", "eslint@8.57.1")
    with start_script(find(version), "chat.js", env=libraries) as server:
        check_healthy(*server.settle().ask_all("why --top 0", "leaks", flags=WHOLE))
        objects = server.ask("objects", "--top", "0", *WHOLE)
        truth = count_in_heap_snapshot(server, tmp_path / "heap")
        used = int(server.tell())
        live = server.ask("objects", *WHOLE)["total"]["bytes"]
    # After a heap snapshot nothing is garbage, so a root that whymem lacks would show here.
    assert live == pytest.approx(used, abs=MIB)
    for name in "WebSocket", "Receiver", "Sender":
        assert counts_of(objects)[name] == pytest.approx(truth[name], abs=3)
