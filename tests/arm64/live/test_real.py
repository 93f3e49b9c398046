"""The recorder on other versions of glibc, and all of whymem on Python."""
import pytest

from tests import conda
from tests.arm64 import cross
from tests.arm64.live.machine import Machine
from tests.harness import TARGETS, build, functions, row, site_bytes
from tests.python.checks import TOGETHER, check_leaks
from tests.python.versions import SCRIPTS
from tests.record.test_python import check_sites

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("real")]


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Machine(tmp_path_factory.mktemp("guest"), "plain", ["python3"]) as machine:
        yield machine


@pytest.mark.parametrize("version", ["2.17", "2.28", "2.39"])
def test_other_versions_of_glibc(guest, start, version):
    """The size of a thread's record differs, and the oldest has no pthread_self without threads."""
    root = conda.unpack(f"sysroot_linux-aarch64={version}", alone=True) / \
        "aarch64-conda-linux-gnu/sysroot"
    there = f"/var/tmp/{version}"
    guest.put({f"{there}/{name}": root / "lib64" / name for name in (
        "libc.so.6", "libpthread.so.0", "ld-linux-aarch64.so.1")})
    flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64",
             f"-Wl,--dynamic-linker={there}/ld-linux-aarch64.so.1", "-mno-outline-atomics",
             f"-Wl,-rpath,{there},--disable-new-dtags", "-fno-optimize-sibling-calls",
             "-nostdinc", "-isystem", f"{root}/usr/include", "-iwithprefix", "include",
             "-idirafter", f"{cross.sysroot()}/usr/include",
             "-idirafter", f"{cross.sysroot()}/usr/include/aarch64-linux-gnu"]
    alone, threaded = (guest.copy(build(source, *flags, compiler="aarch64-linux-gnu-gcc"))
                       for source in ("lost_blocks.c", "enduring.c"))
    target = start(alone)
    target.text("record", "start")
    assert target.grow(1) == site_bytes(sites := target.ask("sites"), "main")
    assert all(each["complete"] for each in sites["rows"])

    target = start(threaded, 100, prefix=["whymem", "run", "--"])
    assert target.count() == 0
    sites, threads = target.ask_all("sites", "sites --by thread")
    assert row(sites, kind="thread-stack", blocks=4) and site_bytes(sites, "work") > 0
    assert all(each["complete"] for each in sites["rows"] if "work" in functions(each))
    assert f"enduring ({target.pid})" in [each["name"] for each in threads["rows"]]


def start_python(guest, start, script, *arguments):
    guest.put({"/var/tmp/script/" + script.name: script})
    return start("/usr/bin/python3", "-B", "/var/tmp/script/" + script.name, *arguments)


def test_the_classic_leaks_of_python(guest, start):
    target = start_python(guest, start, SCRIPTS / "leaks.py", *TOGETHER)
    check_leaks(target.ask("why"), TOGETHER, target.facts["bytes"])
    assert functions(target.ask("threads")["rows"][0]).count("<module>") == 1


def test_the_recorder_has_the_frames_of_python(guest, start):
    check_sites(start_python(guest, start, TARGETS / "python_sites.py"))
