"""Each release of Go, from conda-forge. tests/servers has the newest too."""
import pytest

from tests.go import checks
from tests.go.checks import LEAKS, WHOLE
from tests.go.programs import RELEASES, STRIPPED, build_go

pytestmark = [pytest.mark.long, pytest.mark.parametrize("release", RELEASES)]


def test_leaks(start, release):
    why = start(build_go("leaks", release=release), *LEAKS).ask("why", *WHOLE)
    assert why["process"]["runtime"].startswith(f"Go {release}.")
    checks.check_all_leaks(why)


def test_stripped_and_position_independent(start, release):
    program = build_go("leaks", STRIPPED, "-buildmode=pie", release=release)
    checks.check_stripped(start(program, *LEAKS).ask("why", *WHOLE), LEAKS)
    checks.check_counts(start(program, "goroutine", "map", env={"SAMPLE_BYTES": "1"}))


def test_cgo(start, release):
    checks.check_native(start(build_go("native", release=release, cgo=True),
                              env={"LOSE": "1"}).settle())


def test_busy(start, release):
    checks.check_busy(start(build_go("busy", release=release)), 25)
