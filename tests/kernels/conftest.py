import shutil

import pytest

from tests.harness import MIB
from tests.kernels.guest import KERNELS, Guest, GuestTarget


@pytest.fixture(scope="session", params=[
    pytest.param(version, marks=pytest.mark.xdist_group(version)) for version in KERNELS])
def guest(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    guest = Guest(request.param, folder)
    try:
        assert guest.receive() == "ready\n"
        assert guest.text("uname -r").startswith(request.param + ".")
        yield guest
    finally:
        guest.end()
        shutil.rmtree(folder)


@pytest.fixture
def start(guest):
    started = []

    def start_one(*arguments, **options):
        started.append(GuestTarget(guest, *arguments, **options))
        return started[-1]

    yield start_one
    for target in started:
        target.end()


@pytest.fixture
def setting(guest):
    """Changes a setting of the guest's kernel for one test."""
    earlier = {}

    def change(path, value):
        earlier.setdefault(path, guest.read(path))
        guest.write(path, value)

    yield change
    for path, value in earlier.items():
        guest.write(path, value)


@pytest.fixture
def swap(guest):
    guest.text("swapon /dev/nvme0n2")
    yield
    guest.text("swapoff /dev/nvme0n2")


class Cgroup:
    def __init__(self, guest, path):
        self.guest, self.path = guest, path
        self.enter = ["sh", "-c", f'echo $$ >{path}/cgroup.procs && exec "$@"', "sh"]
        guest.text(f"mkdir {path}")

    def __getitem__(self, name):
        return self.guest.read(f"{self.path}/memory.{name}")

    def __setitem__(self, name, value):
        self.guest.write(f"{self.path}/memory.{name}", value)

    def count(self, name, key):
        return int(dict(line.split() for line in self[name].splitlines())[key])

    def push_to_swap(self):
        """The kernel fails the write once it finds no more to take."""
        self.guest.run(f"echo 1G >{self.path}/memory.reclaim")


@pytest.fixture
def cgroup(guest, request):
    cgroup = Cgroup(guest, f"/sys/fs/cgroup/test-{guest.started}-{id(request)}")
    cgroup["max"] = 200 * MIB
    return cgroup
