"""Tomcat and Jetty with two web applications: healthy, leaking, and pinned after a reload."""
import re

import pytest

from tests.harness import MIB, QUICK, row
from tests.heap_checks import check_findings_add_up
from tests.histogram import histogram, histogram_differences, stable
from tests.java import find_jdks
from tests.servers.loads import get, wrk
from tests.servers.webapps import serving

# Tomcat 10 needs JDK 11.
JDK = next(each for each in find_jdks() if each.release >= 11)
SERVERS = pytest.mark.parametrize("server", ["tomcat", "jetty"])
COLLECTORS = [name for name in ("G1", "Parallel", "Serial", "Shenandoah", "Z")
              if JDK.accepts(f"-XX:+Use{name}GC")]


def pinning(why):
    return [each for each in why["rows"] if " pins " in f"{each['summary']} {each['detail']}"]


def check_histogram(jvm, folder, wanted):
    """A thread's frames can have references that its code will not use again. Nothing else may
    differ. Returns how many classes were compared."""
    earlier = histogram(JDK, jvm.pid)  # a server has work in the background
    saved = jvm.settle().save(folder / "saved")
    saved.pid = jvm.pid
    differences, count = histogram_differences(JDK, saved, wanted, earlier)
    for name, (ours, theirs) in differences.items():
        assert ours > theirs, name
        roots = [each for kind in saved.ask("objects", "--top", 0)["rows"]
                 if stable(kind["type"]) == name
                 for each in saved.ask("objects", "--type", kind["type"], "--top", 0)["rows"]]
        in_threads = sum(each["objects"] for each in roots
                         if re.search("thread|a local of", each["owner"]))
        assert ours - theirs <= in_threads, (name, [each["path"] for each in roots])
    return count


@SERVERS
@pytest.mark.parametrize("collector", COLLECTORS[:1] if QUICK else COLLECTORS)
def test_only_a_leak_raises_an_alarm(tmp_path, server, collector):
    with serving(server, JDK, tmp_path, f"-XX:+Use{collector}GC", "-Xmx128m") as jvm:
        jvm.redeploy()
        with wrk(jvm.port):
            get(jvm.port, "/", 500)
            why = jvm.ask("why", "--max-pause", "none")
            leaks = jvm.run("leaks", "--fail-over", "1M", "--max-pause", "none")
        get(jvm.port, "/grow", 160)
        leaking = jvm.ask("why", "--max-pause", "none")
    assert not pinning(why) and not pinning(leaking)
    check_findings_add_up(why)
    assert why["heap_usage"]["live_bytes"]
    assert leaks.returncode == 0, leaks.stdout + leaks.stderr
    for each in why["rows"][:5]:
        assert not each["needs_action"] or "no leak" in each["summary"], each
    first = leaking["rows"][0]
    assert first["owner"] == "com.shop.Cart.CACHE"
    assert first["bytes"] == pytest.approx(40 * MIB, rel=0.02)


@SERVERS
def test_reloads_that_leave_their_loaders_behind(tmp_path, server):
    with serving(server, JDK, tmp_path, "-XX:+UseG1GC") as jvm:
        for _ in range(3):
            get(jvm.port, "/pin")
            jvm.redeploy()
        jvm.redeploy()
        get(jvm.port, "/pin")
        why = jvm.ask("why")
        assert check_histogram(jvm, tmp_path, r"com\.shop") >= 3
    found, = pinning(why)
    assert found == why["rows"][0] and found["class_loaders"] == 3
    assert found["path"][0] == "java.lang.ApplicationShutdownHooks.hooks"
    assert "com.shop.Cart.CATALOG" in found["path"] and "removeShutdownHook" in found["advice"]
    assert found["bytes"] == pytest.approx(12 * MIB, rel=0.05) and found["metadata_bytes"] > 0
    assert row(why, owner="com.shop.Cart.CATALOG")["bytes"] == pytest.approx(4 * MIB, rel=0.01)
    check_findings_add_up(why)


@SERVERS
def test_objects_misses_none_of_a_server(tmp_path, server):
    with serving(server, JDK, tmp_path, "-XX:+UseG1GC") as jvm:
        # The histogram counts the dead objects that wait for their finalizers.
        for command in "GC.run", "GC.run_finalization":
            JDK.tool("jcmd", jvm.pid, command)
        assert check_histogram(jvm, tmp_path, r"org\.|com\.shop|jakarta\.") > 200
