"""Cores of Debian's JVMs for arm64: JDK 17 in the sysroot, and JDK 25 in a root of its own."""
import dataclasses
import functools
import os
import subprocess
from pathlib import Path

from tests.arm64 import cross
from tests.arm64.cores import take
from tests.arm64.guest import JDK
from tests.debian import FOLDER, unpack
from tests.harness import exclusively
from tests.kernels.guest import GuestTarget

LATER = "trixie"
LATER_PACKAGES = ["openjdk-25-jre-headless", "libc6", "libstdc++6", "libgcc-s1", "zlib1g"]
# A JVM that reserves less starts faster, and dumps its core much faster.
SMALL = ["-Xmx128m", "-XX:CompressedClassSpaceSize=32m", "-XX:ReservedCodeCacheSize=32m",
         "-XX:-UsePerfData"]


@functools.lru_cache(maxsize=None)
def later_root():
    """From the next release of Debian, whose libraries also sign their return addresses."""
    state = FOLDER / f"arm64-{LATER}"
    with exclusively(state):
        mirror = subprocess.check_output(
            ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], text=True)
        (state / "lists/partial").mkdir(parents=True, exist_ok=True)
        (state / "sources.list").write_text(
            "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] "
            f"{mirror.split()[0]} {LATER} main\n")
        (state / "apt.conf").write_text(cross.sysroot().with_name("apt.conf").read_text() + f"""
            Dir::State "{state}"; Dir::Cache "{state}";
            Dir::Etc::sourcelist "{state}/sources.list"; Dir::Etc::sourceparts "-";""")
    root = unpack(*[f"{name}:arm64" for name in LATER_PACKAGES],
                  env={**os.environ, "APT_CONFIG": str(state / "apt.conf")})
    for name in "proc", "sys", "dev", "tmp", "var/tmp":
        (root / name).mkdir(parents=True, exist_ok=True)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    return root


class SlowTarget(GuestTarget):
    def read_line(self):
        for _ in range(10):
            done = self.guest.run(f'read -r -t 100 line <>{self.pipe}.out && echo "$line"')
            if not done.returncode:
                return done.stdout.strip()
            self.guest.text(f"kill -0 {self.pid}")
        raise AssertionError("the JVM is silent")


@dataclasses.dataclass
class JavaRun:
    """Like cores.Run. CLASSES is a folder, and LIBRARY becomes the first argument."""
    release: int
    classes: Path
    main: str
    flags: tuple = ()
    arguments: tuple = ()
    library: Path = None
    batches: int = 0
    wants_thread_dump: bool = False

    @property
    def root(self):
        return cross.sysroot(JDK) if self.release == 17 else later_root()

    @property
    def program(self):
        return self.root / f"usr/lib/jvm/java-{self.release}-openjdk-arm64/bin/java"

    def start(self, guest):
        guest.text("rm -rf /tmp/classes")
        guest.put({"/tmp/classes": self.classes,
                   **({"/tmp/library.so": self.library} if self.library else {})})
        prefix = []
        if self.release != 17:
            subprocess.run(["mkfs.ext4", "-q", "-F", "-O", "^has_journal", "-d", self.root,
                            guest.archive, "1G"], check=True, stdout=subprocess.DEVNULL)
            guest.text("blockdev --flushbufs /dev/disk3 && mkdir -p /later && "
                       "mount -t ext4 -o ro /dev/disk3 /later && for each in proc sys dev tmp "
                       "var/tmp; do mount --bind /$each /later/$each; done")
            prefix = ["chroot", "/later"]
        # The path goes in the prefix, because GuestTarget takes only the name of a program.
        return SlowTarget(guest, SMALL[0], *SMALL[1:], *self.flags, "-cp", "/tmp/classes",
                          self.main, *["/tmp/library.so"] * bool(self.library), *self.arguments,
                          prefix=[*prefix, "/" + str(self.program.relative_to(self.root))])

    def dump(self, guest, folder):
        target = self.start(guest)
        facts = {"grown": target.grow(self.batches)}
        if self.wants_thread_dump:
            dumps = [None, ""]
            while len(dumps) < 8 and dumps[-1] != dumps[-2]:
                facts["threads"] = guest.text(
                    f"sleep 3; kill -QUIT {target.pid}; sed '/^JNI global/q' <>{target.pipe}.out")
                dumps.append([line for line in facts["threads"].splitlines() if "\tat " in line])
        # A JVM asks for its mapped files to be dumped too, which would take long.
        guest.run(f"echo 0x33 >/proc/{target.pid}/coredump_filter; kill -ABRT {target.pid}; "
                  f"wait {target.pid}; umount /later/var/tmp /later/* /later")
        take(guest, f"core.{target.pid}", folder / "core")
        return facts
