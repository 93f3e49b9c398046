"""The command line, scripts, output and exit codes."""
import json
import os
import re
import subprocess

import pexpect
import pytest

from tests.harness import ROOT, WHYMEM, run

NO_TARGET = "99999999"


def commands_of(done):
    return [json.loads(line)["command"] for line in done.stdout.splitlines()]


@pytest.mark.parametrize("arguments, message", [
    ([], "name a target"),
    ([NO_TARGET, "leeks"], "Did you mean leaks?"),
    ([NO_TARGET, "why", "--jsno"], "Did you mean --json?"),
    ([NO_TARGET, "why", "--max"], "Did you mean --max-pause?"),
    ([NO_TARGET, "why", "--top"], "--top needs a value"),
    ([NO_TARGET, "why", "--top", "-1"], "not a number of rows"),
    ([NO_TARGET, "why", "--json=yes"], "takes no value"),
    ([NO_TARGET, "why", "--list"], "why does not take --list"),
    ([NO_TARGET, "why", "heap"], "give each with -e"),
    ([NO_TARGET, "who"], "who takes ADDRESS"),
    ([NO_TARGET, "blocks", "--size", "4k..1k"], "smaller size first"),
    ([NO_TARGET, "leaks", "--fail-over", "1,5G"], "not a size"),
    ([NO_TARGET, "why", "--max-pause", "soon"], "not a time"),
    ([NO_TARGET, "why", "--spill-dir", "/no/such"], "not a directory"),
    ([NO_TARGET, "-e", "blocks", "--list"], "in the same -e"),
    ([NO_TARGET, "report"], "report -o FILE.html"),
    ([NO_TARGET, "why", "--base", "old"], "why does not take --base"),
    ([NO_TARGET, "why", "--format", "pprof"], "for sites, leaks, owners"),
    ([NO_TARGET, "sites", "--format", "prometheus"], "is for watch"),
    ([NO_TARGET, "record", "start", "--format", "collapsed"], "prints no stacks"),
    ([NO_TARGET, "--format", "pprof", "-e", "sites"], "in the same -e"),
    (["why", NO_TARGET], f"whymem {NO_TARGET} why"),
    (["why"], "needs a target"),
    (["help", "leeks"], "Did you mean leaks?"),
])
def test_usage_errors(arguments, message):
    done = run("--json", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_help_and_version():
    assert re.fullmatch(r"whymem \d+\.\d+\.\d+\n", run("--version").stdout)
    assert run("--help").stdout == run("help").stdout
    assert run(NO_TARGET, "blocks", "--help").stdout == run("help", "blocks").stdout
    assert "--lost" in run("help", "blocks").stdout
    assert run(NO_TARGET, "leaks", "--format", "pprof", "-h").stdout == run("help", "leaks").stdout


@pytest.mark.parametrize("command, values, foreign", [
    (["blocks"], "size|type|arena", "stack"),
    (["sites"], "stack|function|library|thread|owner", "size"),
    (["record", "--for", "1s"], "stack|function|library|thread|owner", "arena"),
])
def test_by_lists_only_the_values_of_its_command(command, values, foreign):
    for wrong in "colour", foreign:
        for words in [*command, "--by", wrong], [f"--by={wrong}", *command]:
            done = run(NO_TARGET, *words)
            assert (done.returncode, done.stderr) == (
                2, f"whymem: --by: '{wrong}' is not one of {values}.\n")
    assert re.findall(r"^  --by (\S+)", run("help", command[0]).stdout, re.M) == [values]
    for value in values.split("|"):
        assert run(NO_TARGET, *command, "--by", value).returncode == 3, "only the target is wrong"


@pytest.mark.parametrize("width", [None, 50, 80, 200])
@pytest.mark.parametrize("topic", [[], ["record"]])
def test_the_columns_of_help_are_aligned(width, topic):
    text = run("help", *topic).stdout if width is None else pexpect.run(
        " ".join([str(WHYMEM), "help", *topic]), dimensions=(24, width), encoding="utf-8",
        env={**os.environ, "NO_COLOR": "1"}).replace("\r", "")
    assert max(map(len, text.splitlines())) <= (width or 100)
    columns = set()
    for row in json.loads(run("help", *topic, "--json").stdout)["rows"]:
        summary = r"\s+".join(map(re.escape, row["summary"].split()))
        entry = re.search(rf"^  {re.escape(row['name'])}\s\s+{summary}$", text, re.M)[0]
        lines = entry.replace(row["name"], " " * len(row["name"]), 1).splitlines()
        columns |= {len(line) - len(line.lstrip()) for line in lines if line.strip()}
    assert len(columns) == 1


def test_the_manual_has_every_command_option_and_key(ranks, tmp_path):
    manual = (ROOT / "docs" / "commands.md").read_text()
    for topic in [], ["blocks"], ["threads"], ["watch"], ["report"]:
        for entry in json.loads(run("help", *topic, "--json").stdout)["rows"]:
            assert entry["name"].split()[0].rstrip(",") in manual

    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    results = ranks.ask_all("why", "maps", "heap", "blocks --list --top 1", "blocks --by arena",
                            "owners", "owners g_list", "leaks", f"who {ranks.facts['message']:x}",
                            "who g_list", "dump g_list", "threads", "modules",
                            f"save {tmp_path}/base", "diff --for 0", "watch --count 1",
                            f"report -o {tmp_path}/page")
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("json.md", "outside.md"))
    documented = set(re.findall(r"`([\w-]+)`", pages))
    assert keys(results) - documented == set()


def test_every_result_has_the_envelope(ranks):
    names = ["why", "maps", "heap", "blocks", "owners", "leaks", "who g_list", "dump g_list",
             "threads", "modules"]
    results = ranks.ask_all(*names)
    assert [each["command"] for each in results] == [name.split()[0] for name in names]
    for result in results:
        assert result["schema"] == 1 and result["warnings"] == []
        assert isinstance(result["total"], dict) and isinstance(result["rows"], list)
        assert result["capture"] == results[0]["capture"], "they share one snapshot"


def test_options_stand_anywhere(ranks):
    before = json.loads(run("--json", "--top=2", ranks.pid, "owners").stdout)
    after = json.loads(run(ranks.pid, "owners", "--format", "json", "--top", 2).stdout)
    assert before["rows"] == after["rows"] and len(before["rows"]) == 2


def test_text_says_what_it_left_out(ranks):
    assert "left out; --top 0 shows all" in ranks.text("blocks", "--list")
    assert "left out" not in ranks.text("owners", "--top", 0)


@pytest.mark.parametrize("script", [
    b"heap\nowners 'stack of worker-*'\n",
    b"# an old Mac's\rheap\rowners g_list\r",
    b"\xef\xbb\xbf# a comment\r\n\r\n  heap  # why not\r\nowners\xc2\xa0stack of worker-*",
    b"heap\nsleep 1ms\nrefresh\n\towners \"stack of\" worker-*\nquit\nleaks\n",
])
def test_scripts(ranks, tmp_path, script):
    path = tmp_path / "script"
    path.write_bytes(script)
    with path.open("rb") as file:
        runs = [ranks.run("--json", "-f", path), ranks.run("--json", stdin=file),
                ranks.run("--json", "-e", f"source {path}"), ranks.run("--json", "source", path)]
    for done in runs:
        assert (done.returncode, commands_of(done)) == (0, ["heap", "owners"])


@pytest.mark.parametrize("line, status", [("haep", 2), ("who 0x10", 1), ("owners 'open", 2)])
def test_a_script_stops_at_the_first_error(ranks, line, status):
    done = ranks.run("--json", input=f"heap\n\n{line}\nleaks\n")
    assert done.returncode == status and "line 3" in done.stderr
    assert commands_of(done) == ["heap", "who"][:3 - status]


def test_scripts_that_cannot_run(ranks, tmp_path):
    (tmp_path / "loop").write_text(f"source {tmp_path}/loop\n")
    (tmp_path / "wide").write_text("heap\n", encoding="utf-16")
    for name, message in [("loop", "run itself"), ("wide", "UTF-8"), ("none", "No such file"),
                          (".", "Is a directory")]:
        done = ranks.run("-f", tmp_path / name)
        assert done.returncode in (1, 2) and message in done.stderr


def test_refresh_takes_a_new_snapshot(start):
    target = start("lost_blocks.c")
    with subprocess.Popen([WHYMEM, str(target.pid), "--json"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True, bufsize=1) as whymem:
        def lost(before=""):
            whymem.stdin.write(f"{before}\nleaks\n")
            return json.loads(whymem.stdout.readline())["total"]["bytes"]

        assert lost() == 0
        stated = target.grow(1)
        assert lost() == 0
        assert lost("refresh") == pytest.approx(stated, rel=0.03)
        target.end()
        assert lost() > 0, "the snapshot outlives the process"
        assert "has exited" in whymem.communicate("refresh\nleaks\n")[0]
    assert whymem.returncode == 3


def test_fail_over(start):
    target = start("holders.c", "rings")
    lost = target.ask("leaks")["total"]["bytes"]
    assert target.run("leaks", "--fail-over", lost).returncode == 0
    over = target.run("--json", "-e", f"leaks --fail-over {lost - 1}", "-e", "heap")
    assert (over.returncode, commands_of(over)) == (4, ["leaks", "heap"])
    assert "over the limit" in over.stderr


def test_output_files(ranks, tmp_path):
    path = tmp_path / "out"
    assert ranks.text("--json", "-o", path, "-e", "heap", "-e", "leaks") == ""
    written = path.read_text()
    assert len(written.splitlines()) == 2
    assert ranks.run("who", "0x10", "-o", path).returncode == 1
    assert path.read_text() == written and list(tmp_path.iterdir()) == [path]
    for place, cause in (tmp_path / "no" / "out", "No such file"), ("/dev/full", "No space left"):
        done = ranks.run("heap", "-o", place)
        assert done.returncode == 1 and cause in done.stderr


def test_make_install(tmp_path, ranks):
    build = WHYMEM.rpartition("/")[0]
    subprocess.run(["make", "-s", "-o", "all", "install", f"BUILD={build}", f"DESTDIR={tmp_path}",
                    "PREFIX=/opt"], cwd=ROOT, check=True)
    assert ranks.ask("heap", program=tmp_path / "opt/bin/whymem")["allocator"] == "glibc"
