"""The man page and the completions, in the real man, bash and zsh, against `help`."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pexpect
import pytest

from tests.harness import TIMEOUT, WHYMEM, run

BUILD = Path(WHYMEM).parent


def help_of(*topic):
    return json.loads(run("help", *topic, "--json").stdout)


COMMANDS = [each["name"].split()[0] for each in help_of()["rows"] if each["section"] == "Commands"]


def test_the_man_page_has_all_of_help():
    done = subprocess.run(["man", "--warnings", "-l", BUILD / "whymem.1"], capture_output=True,
                          text=True, env={**os.environ, "MANWIDTH": "2000", "LC_ALL": "C"})
    assert done.stderr == "" and run("--version").stdout.strip() in done.stdout
    for topic in [*COMMANDS, "run"]:
        assert help_of(topic)["description"].replace("`", "") in done.stdout
        for each in help_of(topic)["rows"] + help_of()["rows"]:
            assert each["name"] in done.stdout and each["summary"].replace("`", "") in done.stdout


@pytest.fixture(scope="module", params=["bash", "zsh"])
def complete(request, tmp_path_factory):
    """Types a line and Tab, and gives the words of the line that results."""
    home = tmp_path_factory.mktemp("home")
    (home / "spike one.core").touch()
    (home / "symbols").mkdir()
    shutil.copy(BUILD / "whymem.zsh", home / "_whymem")
    options, setup = {
        "bash": (["--norc"], f"source {BUILD}/whymem.bash"),
        "zsh": (["-f"], f"fpath+={home}; autoload compinit; compinit -uD")}[request.param]
    shell = pexpect.spawn(request.param, options, cwd=home, encoding="utf-8", timeout=TIMEOUT,
                          env={"PATH": "/usr/bin:/bin", "HOME": str(home), "TERM": "dumb"})
    shell.delaybeforesend = None
    shell.sendline(setup + """; whymem() { printf '<%s>' "$@" end; }; whymem""")
    shell.expect("<end>")

    def type_line(line):
        shell.send(f"whymem {line}\t\r")
        shell.expect(r"((?:<[^<>%]*>)*)<end>")
        return re.findall("<(.*?)>", shell.match[1])

    yield type_line
    shell.close(force=True)


@pytest.mark.parametrize("line, last", [
    ("42 thr", "threads"), ("--top 3 42 --json own", "owners"), ("help rec", "record"),
    ("42 record pa", "pause"), ("42 sites --by li", "library"),
    ("42 sites --by=li", "--by=library"), ("42 blocks --by s", "size"),
    ("42 sites --by=s", "--by=stack"),
    ("42 sites --old", "--older-than"), ("42 heap --old", "--old"), ("42 -e lea", "leaks"),
    ("spike", "spike one.core"), ("42 diff sp", "spike one.core"), ("42 --debug-dir s", "symbols"),
    ("run --sa", "--sample"), ("run -- sha256s", "sha256sum")])
def test_completion(complete, line, last):
    assert complete(line)[-1].rstrip("/") == last


def test_every_command_and_option_completes(complete):
    """Each is typed without its last letter, unless another begins like that too."""
    cases = [("", command) for command in COMMANDS]
    for topic in [], *([command] for command in COMMANDS):
        cases += [(" ".join(topic), option[0]) for each in help_of(*topic)["rows"]
                  if (option := re.search(r"--[\w-]+", each["name"]))]
    words = {word for _, word in cases}
    for before, word in cases:
        if sum(other.startswith(word[:-1]) for other in words) == 1:
            assert complete(f"42 {before} {word[:-1]}")[-1] == word


def test_the_name_of_a_process_completes(complete, start, tmp_path):
    start(shutil.copy("/usr/bin/cat", tmp_path / "zqserver"), is_silent=True)
    assert complete("zqs") == ["zqserver"]
