"""Builds the programs in tests/targets/go, with Debian's Go or one of conda-forge's."""
import functools
import hashlib
import os
import subprocess

from tests.conda import unpack
from tests.harness import BUILT, TARGETS, exclusively

RELEASES = ["1.19", "1.20", "1.21", "1.22", "1.23", "1.24", "1.25", "1.26"]
STRIPPED = "-ldflags=-s -w"
SESSIONS = 3000


def source_of(name):
    return TARGETS / "go" / f"{name}.go"


@functools.lru_cache(maxsize=None)
def build_go(name, *flags, release=None, cgo=False, processor=None):
    """Gives the program's path. The system's Go builds it, unless RELEASE names another."""
    source = source_of(name)
    go = unpack(f"go={release}", alone=True) / "go/bin/go" if release else "go"
    # Without CGO_CFLAGS, conda-forge's Go takes the CFLAGS that `make sanitize` has for whymem.
    settings = {"CGO_ENABLED": str(int(cgo)), "CC": "gcc", "GOTOOLCHAIN": "local", "GOFLAGS": "",
                "GOPROXY": "off", "CGO_CFLAGS": "-O2 -g",
                **({"GOARCH": processor} if processor else {})}
    key = hashlib.sha1(repr((go, flags, settings, source.read_bytes())).encode()).hexdigest()[:12]
    program = BUILT / key / name
    with exclusively(program.parent):
        if not program.exists():
            subprocess.run([go, "build", *flags, "-o", f"{program}.new", source], check=True,
                           env={**os.environ, **settings})
            os.rename(f"{program}.new", program)
    return program


def place_of(name, text):
    """As in "leaks.go:71", for the one line that has the text."""
    number, = [i for i, line in enumerate(source_of(name).read_text().splitlines(), 1)
               if text in line]
    return f"{name}.go:{number}"
