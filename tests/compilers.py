"""Builds test programs with libc++ and with rustc."""
import functools
import subprocess

from tests import debian
from tests.harness import BUILT, TARGETS, build, exclusively


def build_with_libcxx(source, *flags):
    """Its package cannot be installed beside libunwind's, so it is unpacked."""
    version = subprocess.check_output(["clang++", "-dumpversion"], text=True).partition(".")[0]
    root = debian.unpack(f"libc++-{version}-dev", f"libc++abi-{version}-dev")
    llvm = root / f"usr/lib/llvm-{version}"
    return build(source, *flags, "-nostdinc++", "-nostdlib++", f"-isystem{llvm}/include/c++/v1",
                 f"{llvm}/lib/libc++.a", f"{llvm}/lib/libc++abi.a", compiler="clang++")


def build_cxx(source, library="libstdc++"):
    return (build_with_libcxx if library == "libc++" else build)(source, "-std=c++17", "-g")


def rust_version(compiler):
    version = subprocess.check_output([compiler, "--version"], text=True).split()[1]
    return tuple(map(int, version.split(".")[:2]))


@functools.lru_cache(maxsize=None)
def build_rust(source, compiler="rustc"):
    path = TARGETS / source
    program = BUILT / "rust-{}.{}".format(*rust_version(compiler)) / path.stem
    with exclusively(program.parent):
        if not program.exists() or program.stat().st_mtime < path.stat().st_mtime:
            subprocess.run([compiler, "-g", "-O", "--edition=2021", path, "-o", program],
                           check=True)
    return program
