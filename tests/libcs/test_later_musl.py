"""The heap on musl 1.2.5, as Alpine has it. `make test-libcs` fetches it."""
import pytest

from tests.allocators.checks import check_busy
from tests.allocators.test_musl import check_census, check_threads, musl, start_healthy
from tests.libcs.versions import FOLDER


@pytest.fixture(params=["dynamic", "static"])
def flags(request):
    folder = FOLDER / "musl-trixie" / "usr" / "lib" / "x86_64-linux-musl"
    if not folder.exists():
        pytest.skip("musl 1.2.5 comes from a Debian mirror, and this machine has none")
    if request.param == "static":
        return "-static", str(folder / "libc.a")
    return (f"-Wl,--dynamic-linker={folder}/libc.so",)


def test_the_heap(start, tmp_path, flags):
    program = musl("census.c", "-s", *flags)
    check_census(start(program, "list", tmp_path / "list").settle(), tmp_path / "list")
    check_busy(start(program, "busy"))


def test_the_threads(start, flags):
    target = start_healthy(start, musl("musl_threads.c", *flags))
    check_threads(target, target.facts)
