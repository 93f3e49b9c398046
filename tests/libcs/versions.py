"""Other versions of glibc, stripped. scripts/fetch-libcs unpacks them."""
import functools
import re
import subprocess

import pytest

from tests.harness import ROOT, exclusively

FOLDER = ROOT / "build" / "libcs"
CONDA = [f"conda-{version}" for version in ("2.17", "2.28", "2.34", "2.39")]
ALL = CONDA + ["debian-trixie", "debian-forky"]


def sysroot_flags(name):
    root = FOLDER / name / "x86_64-conda-linux-gnu" / "sysroot"
    return f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64"


@functools.lru_cache(maxsize=None)
def libc(name):
    """The flags that make a program run on a stripped copy of this glibc, and its version."""
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} comes from a Debian mirror, and this machine has none")
    source = next(each.parent for each in (FOLDER / name).glob("**/libc.so.6")
                  if each.parent.name != "stripped")
    stripped = FOLDER / name / "stripped"
    with exclusively(stripped):
        for file in "libc.so.6", "libpthread.so.0", "libdl.so.2", "ld-linux-x86-64.so.2":
            if not (stripped / file).exists():
                subprocess.run(["strip", "-R", ".gnu_debuglink", "-R", ".gnu_debugdata", "-o",
                                stripped / file, source / file], check=True)
    version = re.search(rb"release version (\d+\.\d+)", (stripped / "libc.so.6").read_bytes())[1]
    flags = (f"-Wl,--dynamic-linker={stripped}/ld-linux-x86-64.so.2",
             f"-Wl,-rpath,{stripped},--disable-new-dtags")
    return flags + (sysroot_flags(name) if name.startswith("conda") else ()), version.decode()
