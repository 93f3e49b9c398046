"""Containers made with unshare, and the places from which whymem looks into them."""
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.harness import NOBODY, WHYMEM, Subject, build, run
from tests.libcs.versions import FOLDER, sysroot_flags

STATIC = Path(WHYMEM).parent / "static" / "whymem"
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
DOCKERS_CAPABILITIES = 0xa80425fb
DAC_OVERRIDE, SYS_PTRACE = 1 << 1, 1 << 19
CGROUPS = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
CGROUP_VERSION = 1 if "memory" in CGROUPS else 2


def join(cgroup):
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup] if cgroup else []


def sibling(cgroup):
    """Where a debug container goes."""
    return cgroup and cgroup.with_suffix(".debug")


class Image:
    """A read-only overlay that has the static whymem and little else: no /tmp, /dev or /etc."""

    def __init__(self, folder):
        self.root = folder / "root"
        for name in "proc", "sys/fs/cgroup", "app", "lib64", "../layer":
            (self.root / name).mkdir(parents=True)
        shutil.copy(STATIC, self.root)
        self.helper = shutil.copy(build("contained.c"), folder)
        self.mounts = ["mount -t proc proc proc",
                       "mount -t cgroup -o memory none sys/fs/cgroup" if CGROUP_VERSION == 1
                       else "mount -t cgroup2 none sys/fs/cgroup"]

    def add_old_glibc(self):
        sysroot = FOLDER / "conda-2.17" / "x86_64-conda-linux-gnu" / "sysroot"
        for name in ("ld-linux-x86-64.so.2", "libc.so.6", "libpthread.so.0", "libdl.so.2",
                     "libm.so.6", "librt.so.1"):
            # As on CentOS 7, that name is a link to one like libc-2.17.so.
            file = re.match("[a-z]+", name)[0] + "-2.17.so"
            subprocess.run(["strip", "-o", self.root / "lib64" / file, sysroot / "lib64" / name],
                           check=True)
            (self.root / "lib64" / name).symlink_to(file)

    def add_libraries_of(self, program):
        """This machine's, in a place where its loader looks."""
        (self.root / "lib").symlink_to("lib64")
        listing = subprocess.check_output(["ldd", program], text=True)
        for path in re.findall(r"(/\S+) \(0x", listing):
            shutil.copy(path, self.root / "lib64")

    def add_server(self):
        self.add_old_glibc()
        shutil.copy(build("lost_blocks.c", *sysroot_flags("conda-2.17"), "-g"),
                    self.root / "app/server")
        return "/app/server"

    def enter(self, capabilities, *command):
        """What to run in new namespaces, so that the command runs with this as its root."""
        layers = f"{self.root}:{self.root.with_name('layer')}"
        script = [f"mount -t overlay -o ro,lowerdir={layers} none {self.root}", f"cd {self.root}",
                  *self.mounts,
                  "exec " + shlex.join(map(str, [self.helper, capabilities, *command]))]
        return ["sh", "-c", " && ".join(script)]


class Container:
    """Another user's program, as pid 1 in user, mount, pid and cgroup namespaces of its own."""

    def __init__(self, start, image, *command, cgroup=None):
        self.image, self.cgroup = image, cgroup
        self.program = start(*join(cgroup), *AS_NOBODY, "unshare", "--map-root-user", "--mount",
                             "--pid", "--cgroup", "--kill-child", *image.enter(0, *command))
        self.pid = int(self.program.proc(f"task/{self.program.pid}/children"))

    def view(self, place, capabilities=DOCKERS_CAPABILITIES | SYS_PTRACE):
        static = self.image.root / "whymem"
        if place == "host":
            return View(self.pid, lambda *words: [static, *words])
        if place == "unprivileged":
            return View(self.pid, lambda *words: [*AS_NOBODY, static, *words])
        if place == "inside":  # as by `docker exec`
            return View(1, lambda *words: [
                *join(self.cgroup), "nsenter", "-t", self.pid, "--user", "--mount", "--pid",
                "--cgroup", "/whymem", *words])
        # As by `kubectl debug --target`: it shares the pids and nothing else.
        folder = self.image.root.with_name(f"debug-{capabilities}")
        debug = Image(folder)
        debug.mounts.append("mount -t tmpfs none app")
        return View(1, lambda *words: [
            *join(sibling(self.cgroup)), "nsenter", "-t", self.pid, "--pid",
            "unshare", "--mount", "--cgroup", *debug.enter(capabilities, "/whymem", *words)])


class View(Subject):
    def __init__(self, name, make_command):
        super().__init__(name)
        self.make_command = make_command

    def run(self, *arguments, **options):
        program, *words = self.make_command(self.name, *arguments)
        return run(*words, program=program, **options)
