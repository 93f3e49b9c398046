"""The builds of Node.js that the tests use, and the scripts that they run."""
from tests import conda
from tests.harness import TARGETS, Target

SCRIPTS = TARGETS / "node"
INSTALLED = "installed"
OTHERS = "18", "20", "22", "24"


def find(version):
    return "node" if version == INSTALLED else str(conda.unpack(f"nodejs={version}") / "bin/node")


def start_script(node, script, *arguments, flags=(), **options):
    return Target(node, "--expose-gc", *flags, str(SCRIPTS / script), *arguments, **options)
