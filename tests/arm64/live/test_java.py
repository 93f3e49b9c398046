"""A JVM gives the same first finding and the same top site as on x86-64."""
from pathlib import Path

import pytest

from tests.arm64.guest import JAVA, JDK
from tests.arm64.live.machine import Machine
from tests.harness import Target, functions
from tests.java import COLD, find_jdks, java_frames

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("java")]
ONLY = "-XX:CompileCommand=compileonly,{}::*"
# The first compiles few methods. The second compiles the program's own at once.
MODES = {"interpreted": ["-XX:TieredStopAtLevel=1"],
         "c1": ["-XX:TieredStopAtLevel=1", "-Xcomp", ONLY],
         "c2": ["-XX:-TieredCompilation", "-Xcomp", ONLY]}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("guest"), "plain", [JDK], memory=1536) as machine:
        yield machine


def summary(target):
    assert target.ask("record", "start")["state"] == "recording"
    stated = target.grow(1)
    why, sites = target.ask_all("why", "sites")
    finding, site = why["rows"][0], sites["rows"][0]
    assert site["complete"]
    assert target.ask("record", "stop")["state"] == "stopped"
    return (stated, finding["verdict"], finding["owner"], functions(site)[site["leading_frame"]],
            [(frame["function"], frame["line"]) for frame in java_frames(site)
             if "Lambda" not in frame["function"]])


@pytest.mark.parametrize("main, mode", [("DeflaterLeak", "c2"), ("UnsafeLeak", "c1"),
                                        ("DirectBufferCache", "interpreted")])
def test_the_same_first_finding_and_top_site(guest, start, main, mode):
    flags = [COLD, "-Xmx64m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-XX:CompileCommand=quiet",
             *(flag.format(main) for flag in MODES[mode])]
    command = find_jdks()[0].command(main, flags=flags)
    guest.put({"/var/tmp/classes": Path(command[-2].partition(":")[0])})
    with Target(*command) as here:
        assert summary(start(JAVA, *flags, "-cp", "/var/tmp/classes", main)) == summary(here)
