"""A Debian kernel under qemu, with whymem and a few targets, and a shell on a serial port."""
import json
import re
import select
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.debian import dependency_of, unpack
from tests.harness import NOBODY, WHYMEM, Process, Subject, build

KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
PROGRAMS = {"bigheap.c": [], "blocking.c": ["-Wl,-z,now"], "churning.c": ["-no-pie"],
            "like_docker.c": [], "lost_blocks.c": [], "writer.c": [],
            "mappings.c": [], "outside.c": [], "page_tables.c": [], "restless.c": [],
            "unsuspecting.c": []}
AS_NOBODY = ["/usr/bin/setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# Emulation is slow.
PATIENCE = 300

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs none /dev
mkdir /dev/pts
mount -t devpts none /dev/pts
mount -t cgroup2 none /sys/fs/cgroup
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
# khugepaged would change a target's size, and bring its pages back from swap, during a test.
echo 86400000 >/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs
{setup}
chmod 1777 /tmp /var/tmp
exec 3<>/dev/{port}
stty raw -echo <&3
echo ready >&3
dd bs=4096 <&3 | sh >&3 3>&-
"""
DISK_AND_SWAP = """until [ -e /dev/nvme0n1 ] && [ -e /dev/nvme0n2 ]; do sleep 0.1; done
mount -t ext4 /dev/nvme0n1 /var/tmp
mkswap /dev/nvme0n2"""


def copy_libraries(programs, root):
    for library in set(re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs],
                                                                          text=True))):
        copy = root / library[1:]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def make_root(root, busybox, setup, port):
    """Its /init runs the script SETUP, and then a shell on the serial PORT."""
    for name in "bin", "proc", "sys", "dev", "tmp", "var/tmp", "usr/bin":
        (root / name).mkdir(parents=True)
    (root / "init").write_text(INIT.format(setup=setup, port=port))
    (root / "init").chmod(0o755)
    shutil.copy(busybox, root / "bin")


def add_programs(root):
    programs = [shutil.copy(shutil.which("setpriv"), root / "usr/bin")]
    for program in WHYMEM, *(build(source, *flags) for source, flags in PROGRAMS.items()):
        programs.append(shutil.copy(program, root / "bin"))
    copy_libraries(programs, root)


def empty_disk(path):
    with open(path, "wb") as image:
        image.truncate(1 << 30)
    subprocess.run(["mkfs.ext4", "-q", "-O", "^has_journal", path], check=True)
    return path


def drive(path, number, *options):
    return ["-drive", ",".join([f"file={path},if=none,id=disk{number},format=raw,cache=unsafe",
                                *options]),
            "-device", f"nvme-ns,drive=disk{number},nsid={number}"]


class Qemu:
    """Boots KERNEL with FOLDER/root. COMMAND is qemu, with the options for its hardware."""

    def __init__(self, folder, kernel, console, command):
        subprocess.run("find . | cpio -o -H newc -R 0:0 --quiet >../initrd", shell=True, check=True,
                       cwd=folder / "root")
        self.console, self.started = folder / "console", 0
        self.qemu = subprocess.Popen(
            [command[0], "-display", "none", "-no-reboot", "-nic", "none", "-kernel", kernel,
             "-initrd", folder / "initrd", "-serial", f"file:{self.console}", "-monitor", "none",
             "-append", f"console={console} quiet panic=-1 mitigations=off cryptomgr.notests",
             "-device", "nvme,serial=1", *command[1:]],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.unread = b""

    def end(self):
        self.qemu.kill()
        self.qemu.communicate()

    def receive(self, size=None):
        """SIZE bytes, or else a line."""
        while len(self.unread) < size if size is not None else b"\n" not in self.unread:
            is_ready = select.select([self.qemu.stdout], [], [], PATIENCE)[0]
            more = self.qemu.stdout.read(65536) if is_ready else b""
            assert more, f"the guest is silent: {self.console.read_text(errors='replace')}"
            self.unread += more
        size = self.unread.index(b"\n") + 1 if size is None else size
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken.decode(errors="replace")

    def run(self, script):
        self.qemu.stdin.write(
            f"{{ {script}\n}} </dev/null >/out 2>/err; echo $? $(stat -c %s /out /err); "
            "cat /out /err\n".encode())
        status, output, errors = map(int, self.receive().split())
        return subprocess.CompletedProcess(script, status, self.receive(output),
                                           self.receive(errors))

    def text(self, script):
        done = self.run(script)
        assert done.returncode == 0, (script, done.stderr)
        return done.stdout

    def read(self, path):
        return self.text(f"cat {path}").strip()

    def write(self, path, value):
        self.text(f"echo {value} >{path}")


class Guest(Qemu):
    def __init__(self, version, folder, add_files=lambda root: None):
        kernel = next(unpack(dependency_of(KERNELS[version])).glob("boot/vmlinuz-*"))
        make_root(folder / "root", shutil.which("busybox"), DISK_AND_SWAP, "ttyS1")
        add_programs(folder / "root")
        add_files(folder / "root")
        # The kernel numbers the disks in either order, so both get a file system.
        disks = [*drive(empty_disk(folder / "first"), 1), *drive(empty_disk(folder / "second"), 2)]
        super().__init__(folder, kernel, "ttyS0", [
            "qemu-system-x86_64", "-cpu", "max", "-smp", "2", "-m", "1536", "-serial", "stdio",
            *disks])


def command_line(*words):
    return shlex.join(map(str, words))


class GuestSubject(Subject):
    """PREFIX is what whymem is started through, such as AS_NOBODY."""

    def __init__(self, guest, name):
        self.guest, self.name = guest, name

    def run(self, *arguments, prefix=()):
        pause = [] if "--max-pause" in arguments else ["--max-pause", "none"]
        done = self.guest.run(command_line(*prefix, "whymem", self.name, *pause, *arguments))
        assert 0 <= done.returncode <= 4, done.stderr
        return done


class GuestTarget(GuestSubject, Process):
    """Like harness.Target. SOURCE is a file of tests/targets that the guest has."""

    def __init__(self, guest, source, *arguments, prefix=()):
        guest.started += 1
        self.pipe = f"/tmp/{guest.started}"
        command = command_line(*prefix, Path(source).stem, *arguments)
        self.pid = int(guest.text(f"mkfifo {self.pipe}.in {self.pipe}.out; "
                                  f"{command} <>{self.pipe}.in 1<>{self.pipe}.out 2>&1 & echo $!"))
        super().__init__(guest, self.pid)
        line = self.read_line()
        self.facts = json.loads(line) if line.startswith("{") else {}

    def read_line(self):
        return self.guest.text(f'read -r -t 100 line <>{self.pipe}.out && echo "$line"').strip()

    def tell(self, line=""):
        self.guest.text(f"echo {line} 1<>{self.pipe}.in")
        return self.read_line()

    def proc(self, name):
        return self.guest.text(f"cat /proc/{self.pid}/{name}")

    def tids(self):
        return sorted(map(int, self.guest.text(f"ls /proc/{self.pid}/task").split()))

    def states(self):
        return {line.rpartition(") ")[2][0] for line in self.proc("task/*/stat").splitlines()}

    def end(self):
        self.guest.run(f"kill -9 {self.pid} $(cat /proc/{self.pid}/task/*/children); "
                       f"wait {self.pid}")
