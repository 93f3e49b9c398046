"""The interpreters that the tests use, and the scripts that they run."""
from tests.conda import unpack
from tests.harness import TARGETS

SCRIPTS = TARGETS / "python"
DEBIAN = "debian"
OTHERS = "3.9", "3.10", "3.12", "3.13", "3.13t", "3.14", "3.14t"


def find(version):
    if version == DEBIAN:
        return "/usr/bin/python3"
    package = "python-freethreading" if version.endswith("t") else "python"
    return str(unpack(f"{package}={version.rstrip('t')}") / "bin/python3")
