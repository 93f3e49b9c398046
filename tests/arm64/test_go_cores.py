"""The core of a Go program on arm64. Go itself compiles for any processor."""
import pytest

from tests.arm64.cores import Run, make_cores, take
from tests.go import checks
from tests.go.programs import RELEASES, SESSIONS, STRIPPED, build_go, place_of
from tests.harness import functions
from tests.kernels.guest import GuestTarget

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("arm64 cores")]
BUILDS = {"whole": ((), None), "stripped": ((STRIPPED,), None), "newest": ((), RELEASES[-1])}


class GoRun(Run):
    def dump(self, guest, folder):
        """Go dumps a core only if it is told to, and prints every goroutine first."""
        guest.install(self.program)
        target = GuestTarget(guest, self.program.name, *self.arguments,
                             prefix=["sh", "-c", 'GOTRACEBACK=crash exec "$@" 2>/dev/null', "sh"])
        target.settle()
        guest.run(f"kill -ABRT {target.pid}; wait {target.pid}")
        take(guest, f"core.{target.pid}", folder / "core")
        return target.facts


@pytest.fixture(scope="module")
def cores():
    return make_cores({
        name: GoRun(build_go("leaks", *flags, release=release, processor="arm64"),
                    ("goroutine", "map"))
        for name, (flags, release) in BUILDS.items()})


@pytest.mark.parametrize("name", BUILDS)
def test_the_first_finding_and_the_frames(cores, name):
    why, threads = cores[name].ask_all("why", "threads")
    if name == "stripped":
        checks.check_stripped(why, ["goroutine", "map"])
    else:
        checks.check_leak(why["rows"][0], "goroutine")
        checks.check_leak(why["rows"][1], "map")
    assert why["warnings"] == [] and "main.newSession" in functions(why["rows"][0])
    blocked = threads["tasks"][0]
    assert (blocked["count"], blocked["state"]) == (SESSIONS, "chan send")
    assert blocked["created_by"] == f"main.ask ({place_of('leaks', '// starts')})"
    assert "main.reply" in functions(blocked)
    assert all(each["complete"] for each in threads["tasks"])
    reading, = [each for each in threads["rows"] if "main.main" in functions(each)]
    assert "syscall.Read" in functions(reading) and reading["complete"]
