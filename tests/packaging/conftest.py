import os
from pathlib import Path

import pytest

from tests.harness import MIB, wait_until
from tests.packaging.containers import CGROUP_VERSION, CGROUPS, Image, sibling


@pytest.fixture
def image(nobody):
    return Image(nobody.folder)


@pytest.fixture
def limited(root):
    """A cgroup below the tests' own, limited to 256 MiB. Ask for it before `start`."""
    is_old = CGROUP_VERSION == 1
    folder = Path("/sys/fs/cgroup" + ("/memory" + CGROUPS["memory"] if is_old else CGROUPS[""]))
    folder /= f"whymem\\x2dtest-{os.getpid()}"
    folder.mkdir()
    sibling(folder).mkdir()
    try:
        limit = folder / ("memory.limit_in_bytes" if is_old else "memory.max")
        if not limit.exists():
            pytest.skip("the memory controller is not delegated to this cgroup")
        limit.write_text(str(256 * MIB))
        yield folder
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup is empty")
        folder.rmdir()
        sibling(folder).rmdir()
