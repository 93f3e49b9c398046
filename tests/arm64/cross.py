"""Debian's arm64 packages in a folder of their own, and programs that are compiled against them."""
import functools
import os
import subprocess
from pathlib import Path

from tests import harness

PACKAGES = ["busybox-static", "libstdc++6", "musl-dev", "libjemalloc2", "util-linux"]
# Return addresses are signed, and indirect branches need a landing pad, as on Ubuntu and Fedora.
PROTECTED = "-mbranch-protection=standard"


@functools.lru_cache(maxsize=None)
def sysroot(*packages):
    """The folder that stands for /. It keeps every package that was ever asked for."""
    return Path(subprocess.check_output([harness.ROOT / "scripts/sysroot", *PACKAGES, *packages],
                                        text=True).strip())


def apt_environment():
    return {**os.environ, "APT_CONFIG": str(sysroot().with_name("apt.conf"))}


def build(source, *flags):
    """Like harness.build, with glibc."""
    compiler = "aarch64-linux-gnu-" + ("g++" if source.endswith(".cpp") else "gcc")
    return harness.build(source, f"--sysroot={sysroot()}", *flags, compiler=compiler)


def build_on_musl(source, *flags):
    specs = sysroot().with_name("musl-gcc.specs")
    with harness.exclusively(specs.parent):
        if not specs.exists():
            text = (sysroot() / "usr/lib/aarch64-linux-musl/musl-gcc.specs").read_text()
            specs.write_text(text.replace("/usr/", f"{sysroot()}/usr/"))
    return build(source, f"-specs={specs}", "-mno-outline-atomics", *flags)
