"""--cgroup on real servers, against the usage of a cgroup v2, with huge pages always on."""
import shlex
import shutil
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.family_servers import CHECKS, stage
from tests.harness import MIB, NOBODY
from tests.kernels.guest import KERNELS, Guest, GuestSubject, copy_libraries

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("families")]


def add_servers(root):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        programs = stage(Path(name))
        library = Path(sysconfig.get_path("stdlib"))
        programs += ["/usr/bin/python3", *library.glob("lib-dynload/_ctypes.*")]
        copy_libraries(programs, root)
        shutil.copytree(name, root / "servers", symlinks=True)
    shutil.copy("/usr/bin/python3", root / "usr/bin")
    shutil.copytree(library, root / library.relative_to("/"), symlinks=True, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns("test", "config-*", "lib2to3"))
    (root / "usr/share/zoneinfo/Etc").mkdir(parents=True)
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text(f"root:x:0:0::/:\nnobody:x:{NOBODY}:{NOBODY}::/:\n")
    (root / "etc/group").write_text(f"nogroup:x:{NOBODY}:\n")


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    guest = Guest(list(KERNELS)[-1], folder, add_servers)
    try:
        assert guest.receive() == "ready\n"
        guest.text("ip link set lo up && mv /servers /var/tmp && cd /var/tmp/servers && "
                   f"chown -R {NOBODY} data && sed -i /timezone/d data/postgresql.conf")
        yield guest
    finally:
        guest.end()
        shutil.rmtree(folder)


class Machine:
    folder = "/var/tmp/servers"

    def __init__(self, guest, cgroup):
        self.guest, self.cgroup, self.text = guest, cgroup, guest.text
        self.enter = shlex.join(cgroup.enter)
        self.started = []

    def spawn(self, script):
        """Its input never ends."""
        self.started.append(int(self.text(
            f"[ -p /tmp/never ] || mkfifo /tmp/never; >>/tmp/log 2>&1 <>/tmp/never {script} & "
            "echo $!")))
        return self.started[-1]

    def ask(self, pid, *arguments):
        return GuestSubject(self.guest, pid).ask(*arguments)

    def usage(self):
        return {"all": int(self.cgroup["current"]),
                "kernel": self.cgroup.count("stat", "kernel") + self.cgroup.count("stat", "sock")}


@pytest.mark.parametrize("check", CHECKS)
def test_the_account_and_a_leak_in_one_worker(guest, cgroup, check):
    cgroup["max"] = 600 * MIB
    machine = Machine(guest, cgroup)
    try:
        check(machine, 5000 + CHECKS.index(check))
    finally:
        print(guest.run("cat /tmp/log").stdout)
        guest.run(f"kill -9 {' '.join(map(str, machine.started))}; "
                  f"echo 1 >{cgroup.path}/cgroup.kill")
