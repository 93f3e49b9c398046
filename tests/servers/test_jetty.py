"""Jetty leaks a Deflater for each request to /leak, and serves on while whymem finds out."""
import pytest

from tests.harness import MIB, WHYMEM, row, site_bytes
from tests.servers.jetty import jetty
from tests.servers.loads import get, wrk
from tests.servers.tour import leading_function, tour

# zconf.h gives 256 KiB, and "a few kilobytes for small objects".
DEFLATER = 262 * 1024


@pytest.mark.parametrize("launcher, preload", [
    pytest.param([], None, id="attached"), pytest.param([WHYMEM, "run", "--"], None, id="run"),
    pytest.param([], "libjemalloc.so.2", id="jemalloc"),
    pytest.param([], "libtcmalloc_minimal.so.4", id="tcmalloc")])
def test_jetty(tmp_path, launcher, preload):
    with jetty(tmp_path, *launcher, preload=preload) as jvm:
        counts = [get(jvm.port, "/leak", 500)]
        with wrk(jvm.port):
            before, after = tour(jvm, tmp_path, lambda: counts.append(get(jvm.port, "/leak", 100)))
        counts.append(get(jvm.port))
        assert f"`whymem {jvm.pid} why`" in jvm.script.ask("why")["notes"][-1]
    first, second, third, final = counts
    last = third - 100
    timed = site_bytes(after["timed"], "Shop.compress") / DEFLATER
    assert 0.99 * 100 <= timed <= final - second + 4
    for results, least, most in (before, first, second), (after, second, last):
        why = results["why"]
        leak = row(why, owner="Shop.AUDIT")
        assert leak == why["rows"][0] and "end()" in leak["advice"]
        assert 0.99 * least <= leak["allocated_bytes"] / DEFLATER <= 1.01 * most
        # Each has six blocks. The old pointers in its buffers hold no others.
        assert leak["allocated_bytes"] / leak["count"] == pytest.approx(DEFLATER / 6, rel=0.02)
        assert row(why, owner="Shop.TILES")["bytes"] == pytest.approx(16 * MIB, rel=0.02)
        assert row(why, owner="Shop.INDEX", kind="file")["allocated_bytes"] == 8 * MIB
        assert sum(each["bytes"] for each in why["rows"] if each["verdict"] == "lost") < MIB
        assert results["owners"]["rows"][0]["owner"] == "Shop.AUDIT"
        assert row(results["threads"], name="VM Thread")["complete"]
    assert "`sites`" in leak["advice"] and "record --for" not in leak["advice"]
    assert leading_function(after["sites"]["rows"][0]) == "Shop.compress"
    recorded = site_bytes(after["sites"], "Shop.compress") / DEFLATER
    least, most = (second, last) if launcher else (100, last - first)
    assert 0.99 * least <= recorded <= 1.01 * most + 4
    growth = row(after["diff"], by="owner", name="Shop.AUDIT")["allocated_bytes"]
    assert 0.99 * 100 <= growth / DEFLATER <= 1.01 * (last - first)
