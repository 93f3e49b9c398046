"""The package for arm64, and the commands that an arm64 machine would run for a plain `make`."""
import os
import subprocess

from tests.arm64 import cross
from tests.harness import ROOT, run


def make(*arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    return subprocess.check_output(["make", "-C", ROOT, "-s", *arguments], env=env, text=True)


def test_the_package(tmp_path):
    package = make("deb", "ARCH=aarch64").splitlines()[-1]
    fields = subprocess.check_output(["dpkg-deb", "--field", package], text=True)
    assert "Architecture: arm64" in fields and "libdw1" in fields
    subprocess.run(["dpkg-deb", "--extract", package, tmp_path], check=True)
    assert b"AArch64" in subprocess.check_output(
        ["readelf", "-h", tmp_path / "usr/lib/whymem/libwhymem.so"])
    question = ROOT / "tests/e2e/format-3.zst", "heap"
    done = run("-L", cross.sysroot(), tmp_path / "usr/bin/whymem", *question,
               program="qemu-aarch64")
    assert done.stdout == run(*question).stdout != ""


def test_a_plain_make_compiles_what_the_cross_build_does(tmp_path):
    def commands(*variables):
        text = make("--dry-run", f"BUILD={tmp_path}", "CC=gcc", "RECORDER_CC=gcc",
                    "OBJCOPY=objcopy", "SYSROOT_FLAGS=", f"{tmp_path}/whymem", *variables)
        return [line for line in text.splitlines() if line.startswith(("gcc", "objcopy"))]

    assert commands("THIS_ARCH=aarch64") == commands("ARCH=aarch64") != commands()
