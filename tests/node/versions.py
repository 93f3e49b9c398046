"""The builds of Node.js that the tests use, and the scripts and libraries that they run."""
import os
import subprocess

from tests import conda, debian
from tests.harness import TARGETS, Target, exclusively

SCRIPTS = TARGETS / "node"
INSTALLED = "installed"
# Debian's is stripped, and the numbers are conda-forge's.
OTHERS = "debian", "18", "20", "22", "24"
# The day pins the versions of their dependencies too.
PINNED = "--before=2025-06-01"


def unpack_debian():
    """The installed package may be the makers' own, which has the same name."""
    library = "libnode108"
    root = debian.unpack(library, "libc-ares2", "libuv1", "libicu72", "libnghttp2-14", "libbrotli1")
    program = root / "node"
    with exclusively(root):
        if not program.exists():
            facts = subprocess.check_output(["apt-cache", "show", library], text=True).split()
            debian.download([f"nodejs={facts[facts.index('Version:') + 1]}"], root, None)
            folder = next(root.glob("usr/lib/*-linux-gnu"))
            program.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={folder} exec {root}/usr/bin/node "$@"')
            program.chmod(0o755)
    return program


def find(version):
    if version == INSTALLED:
        return "node"
    return str(unpack_debian() if version == "debian" else
               conda.unpack(f"nodejs={version}") / "bin/node")


def with_libraries(*packages):
    """The environment in which `require` finds these packages of npm's."""
    folder = debian.FOLDER / f"npm-{packages[0]}"
    with exclusively(folder):
        if not (folder / "done").exists():
            path = f"{os.path.dirname(find(OTHERS[-1]))}:{os.environ['PATH']}"
            subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit",
                            PINNED, *packages], env={**os.environ, "PATH": path}, check=True)
            (folder / "done").touch()
    return {"NODE_PATH": str(folder / "node_modules")}


def start_script(node, script, *arguments, flags=(), **options):
    return Target(node, "--expose-gc", *flags, str(SCRIPTS / script), *arguments, **options)
