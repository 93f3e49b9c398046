"""The programs that read whymem's exports, and a target whose names are hard to keep as text."""
import os
import re
import subprocess

from tests.harness import TIMEOUT, build

AWKWARD = b"</script>\"';\n\xff\\<!--&x"
AS_TEXT = "</script>\"';\\x0a\\xff\\<!--&x"
THREAD, THREAD_AS_TEXT = AWKWARD[:14], AS_TEXT[:20]
PROCESS, PROCESS_AS_TEXT = b"<script>\"';\n\xff\\&", "<script>\"';\\x0a\\xff\\&"
SECRET = "password=hunter2"


def awkward_program(folder):
    path = folder / os.fsdecode(PROCESS)
    image = build("odd_names.c", "-g", "-gz=none").read_bytes()
    path.write_bytes(image.replace(b"PLACEHOLDER_OF_A_NAME", AWKWARD))
    assert path.stat().st_size == len(image)
    path.chmod(0o755)
    return path


def pprof(path, *options):
    done = subprocess.run(["go", "tool", "pprof", *options, path], capture_output=True,
                          encoding="utf-8", timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def pprof_top(path, *options):
    """The total, and from each name to its own and its cumulative amount, largest first."""
    text = pprof(path, "-top", "-nodefraction=0", "-unit=B", *options)
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+%  (.*)$", text, re.M)
    return int(re.search(r"of (\d+)B? total", text)[1]), {
        name: (int(own), int(cumulative)) for own, cumulative, name in rows}


def collapsed(text):
    """From each stack, outermost frame first, to its bytes."""
    lines = [line.rpartition(" ") for line in text.split("\n")[:-1]]
    stacks = {tuple(stack.split(";")): int(count) for stack, _, count in lines}
    assert len(stacks) == len(lines) and all(stacks.values())
    return stacks
