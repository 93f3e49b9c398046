"""Each release of Go, from conda-forge. tests/servers has the newest too."""
import subprocess

import pytest

from tests.go import checks
from tests.go.checks import LEAKS, WHOLE
from tests.go.programs import RELEASES, SESSIONS, STRIPPED, build_go

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", RELEASES)]


def test_leaks(start, release):
    why = start(build_go("leaks", release=release), *LEAKS).ask("why", *WHOLE)
    assert why["process"]["runtime"].startswith(f"Go {release}.")
    checks.check_all_leaks(why)


def test_stripped_and_position_independent(start, release):
    program = build_go("leaks", STRIPPED, "-buildmode=pie", release=release)
    checks.check_stripped(start(program, *LEAKS).ask("why", *WHOLE), LEAKS)
    checks.check_counts(start(program, "goroutine", "map", env={"SAMPLE_BYTES": "1"}))


@pytest.mark.parametrize("flags", [(), (STRIPPED,)])
def test_cores(dumping, tmp_path, release, flags):
    target = dumping(build_go("leaks", *flags, release=release), "goroutine", "map",
                     env={"GOTRACEBACK": "crash"}, stderr=subprocess.DEVNULL)
    for core in target.save(tmp_path / "saved", *WHOLE), target.crash():
        why, threads = core.ask_all("why", "threads")
        assert why["warnings"] == [] and why["rows"][0]["owner"] == checks.BLOCKED
        assert why["rows"][1]["path"][1:] == LEAKS["map"][1]
        assert threads["tasks"][0]["count"] == SESSIONS


def test_the_lists_of_the_standard_library(start, release):
    checks.check_holders(start(build_go("holders", STRIPPED, release=release)).ask("why", *WHOLE))


def test_cgo(start, release):
    checks.check_native(start(build_go("native", release=release, cgo=True),
                              env={"LOSE": "1"}).settle())


def test_busy(start, release):
    checks.check_busy(start(build_go("busy", release=release)), 25)
