import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite(
    "tests.allocators.checks", "tests.blocking", "tests.family_servers", "tests.harness",
    "tests.go.checks", "tests.heap_checks", "tests.node.checks", "tests.python.checks",
    "tests.recording", "tests.servers.tour", "tests.soak.faults"
)

from tests.harness import MIB, NOBODY, QUICK, WHYMEM, Target, build, wait_until  # noqa: E402


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not (QUICK and item.get_closest_marker("long"))]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips no test: {report.longrepr[2]}"


@pytest.fixture
def start():
    """Starts a program, or a file of tests/targets, and ends it after the test."""
    started = []

    def start_one(program, *arguments, **options):
        if isinstance(program, str) and program.endswith((".c", ".cpp")):
            program = build(program)
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        started.append(Target(program, *words, **options))
        return started[-1]

    yield start_one
    for target in started:
        target.end()


@pytest.fixture(scope="session")
def ranks():
    """One target with many kinds of owner, for the tests that only look."""
    with Target(build("holders.c"), "ranks") as target:
        yield target.settle()


@pytest.fixture
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root, to change user, namespace or cgroup")


@pytest.fixture
def cgroup(root):
    """A memory cgroup below the tests' own, limited to 400 MiB."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    old = "memory" in own
    folder = Path("/sys/fs/cgroup" + ("/memory" + own["memory"] if old else own[""]))
    folder /= f"whymem-test-{os.getpid()}"
    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup: {error}")
    try:
        limit = folder / ("memory.limit_in_bytes" if old else "memory.max")
        if not limit.exists():
            pytest.skip("the memory controller is not delegated to this cgroup")
        limit.write_text(str(400 * MIB))
        yield folder
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup is empty")
        folder.rmdir()


class Unprivileged:
    """A folder that another user can reach, and the options to run programs as that user."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.chmod(0o755)
        self.user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self.whymem = {"program": self.copy(WHYMEM), **self.user}

    def copy(self, path):
        return Path(shutil.copy(path, self.folder))


@pytest.fixture
def nobody(root):
    with tempfile.TemporaryDirectory() as folder:
        yield Unprivileged(folder)


@pytest.fixture
def dumping(start, tmp_path):
    """Like `start`, for a program whose core the kernel is to write."""
    if not re.fullmatch(r"core[^/]*\n", Path("/proc/sys/kernel/core_pattern").read_text()):
        pytest.skip("kernel.core_pattern sends cores elsewhere, and tests change no such setting")
    folder = tmp_path / "cwd"
    folder.mkdir()
    yield functools.partial(start, cwd=folder)
    shutil.rmtree(tmp_path)
