"""Cores that arm64 guests have dumped. They depend on no build of whymem, so they are kept.

A plan maps each core's name to a Run. All of one plan's cores are made in one boot.
"""
import dataclasses
import hashlib
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.arm64 import cross
from tests.arm64.guest import Guest
from tests.harness import BUILT, Subject, exclusively
from tests.kernels.guest import GuestTarget

PACKAGES = ["libtcmalloc-minimal4", "libmimalloc2.0", "gdb-minimal"]


@dataclasses.dataclass
class Run:
    program: Path
    arguments: tuple = ()
    preload: str = ""
    batches: int = 0  # of its fault
    crash: str = ""  # the line that makes it crash. Otherwise a signal ends it
    is_busy: bool = False
    by_gcore: bool = False

    @property
    def root(self):
        return cross.sysroot()

    def dump(self, guest, folder):
        """Leaves the core in FOLDER, and gives the program's facts."""
        guest.install(self.program)
        prefix = ["env", f"LD_PRELOAD={self.preload}"] if self.preload else []
        target = GuestTarget(guest, self.program.name, *self.arguments, prefix=prefix)
        facts = {**target.facts, "grown": target.grow(self.batches), "pid": target.pid}
        if not self.is_busy:
            target.settle()
        if self.by_gcore:
            guest.text(f"/usr/bin/gdb -nx -batch --readnever -p {target.pid} "
                       f"-ex 'gcore core.{target.pid}'")
            target.end()
        else:
            end = (f"echo {self.crash} 1<>{target.pipe}.in" if self.crash else
                   f"kill -ABRT {target.pid}")
            guest.run(f"{end}; wait {target.pid}")
        take(guest, f"core.{target.pid}", folder / "core")
        if "list" in self.arguments[1:]:
            take(guest, "list", folder / "list")
        guest.text(f"rm /bin/{self.program.name}")
        return facts


def take(guest, name, here):
    """Moves a file out of /var/tmp. It is read from the disk's image, which needs no emulation."""
    guest.text(f"test -s /var/tmp/{name} && sync")
    with subprocess.Popen(["debugfs", "-R", f"cat /{name}", guest.folder / "scratch"],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        subprocess.run(["cp", "--sparse=always", "/dev/stdin", here], stdin=reader.stdout,
                       check=True)
    guest.text(f"rm /var/tmp/{name}")


class Core(Subject):
    """whymem finds its files by --exe and --sysroot. `bare` is the same core without them."""

    def __init__(self, folder, run):
        super().__init__(folder / "core")
        self.facts = json.loads((folder / "facts").read_text())
        self.program, self.root = run.program, run.root
        self.bare = Subject(self.name)

    def run(self, *arguments, **options):
        return super().run("--exe", self.program, "--sysroot", self.root, *arguments, **options)


def make_cores(plan, **machine):
    """Gives a Core for each name. MACHINE has the options for Guest."""
    def folder_of(run):
        return BUILT / "cores" / hashlib.sha1(repr((run, machine)).encode()).hexdigest()[:12]

    with exclusively(BUILT / "cores"), tempfile.TemporaryDirectory(dir=BUILT) as scratch:
        missing = [run for run in plan.values() if not (folder_of(run) / "facts").exists()]
        if missing:
            with Guest(Path(scratch), **{"packages": PACKAGES, **machine}) as guest:
                # This is the default of every distribution's kernel. The programs inherit it.
                guest.write("/proc/$$/coredump_filter", "0x33")
                for run in missing:
                    shutil.rmtree(folder_of(run), ignore_errors=True)
                    folder_of(run).mkdir()
                    facts = run.dump(guest, folder_of(run))
                    (folder_of(run) / "facts").write_text(json.dumps(facts))
    return {name: Core(folder_of(run), run) for name, run in plan.items()}
