"""A guest with the arm64 whymem in it."""
import contextlib
import os
from pathlib import Path

from tests.arm64 import cross
from tests.arm64.guest import NEWEST, PLAIN, Guest
from tests.arm64.kernel import with_large_pages
from tests.harness import ROOT
from tests.kernels.guest import GuestTarget, command_line

WHYMEM = os.environ.get("WHYMEM_ARM64", ROOT / "build/static-aarch64/whymem")
ALLOCATORS = "libtcmalloc-minimal4", "libmimalloc2.0"
# Each has a kernel, a processor and a page size.
KINDS = {"newest": ("6.12", NEWEST, 4096), "plain": ("6.1", PLAIN, 4096),
         "16k": ("16k", NEWEST, 16384), "64k": (with_large_pages, NEWEST, 65536)}


class Machine(Guest):
    def __init__(self, folder, kind, packages=(), **options):
        kernel, self.cpu, self.page_bytes = KINDS[kind]
        super().__init__(folder, kernel() if callable(kernel) else kernel, self.cpu,
                         packages=["strace", *ALLOCATORS, *packages], **options)
        self.copied = set()

    def __enter__(self):
        super().__enter__().install(WHYMEM)
        assert self.text("grep -m1 KernelPageSize /proc/self/smaps").split()[1] == \
            str(self.page_bytes // 1024)
        return self

    def copy(self, program):
        """Gives the path in the guest of a file that tests/harness.py has built."""
        there = Path("/var/tmp", program.parent.name, program.name)
        if there not in self.copied:
            self.put({there: program})
            self.copied.add(there)
        return there

    def build(self, source, *flags):
        return self.copy(cross.build(source, cross.PROTECTED, *flags))

    def build_on_musl(self, source, *flags):
        return self.copy(cross.build_on_musl(source, *flags))

    @contextlib.contextmanager
    def running(self, program, *arguments, prefix=(), env=None):
        """PROGRAM is a file of tests/targets, or a path in the guest."""
        path = self.build(program) if str(program).endswith((".c", ".cpp")) else Path(program)
        env = {"PATH": f"{path.parent}:/bin", **(env or {})}
        target = GuestTarget(self, path.name, *arguments,
                             prefix=["env", *map("=".join, env.items()), *prefix])
        try:
            yield target
        finally:
            target.end()


def under_strace(fault, target, *arguments):
    """A command line in which strace injects FAULT into whymem and its tracer."""
    return command_line("/usr/bin/strace", "-f", "-o", "/tmp/strace", "-e", f"inject={fault}", "-e",
                        "trace=" + fault.partition(":")[0], "whymem", target.pid, "--max-pause",
                        "none", *arguments)


def check_alive(target):
    """Of a target that answers SIGUSR1."""
    target.guest.text(f"kill -USR1 {target.pid}")
    assert target.read_line() == "alive"
