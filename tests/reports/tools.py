"""The programs that read whymem's exports, and a target whose names are hard to keep as text."""
import os
import re
import shutil
import subprocess

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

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


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("chromium-browser")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND",
                 "window-size=1280,900", "disable-lcd-text",
                 *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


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
