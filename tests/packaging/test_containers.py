"""The static binary on targets in containers, against what the programs say of themselves."""
import json
import shutil
from pathlib import Path

import pytest

from tests.harness import MIB, ROOT, functions, row, run, site_bytes
from tests.java import SOURCES, Jdk, find_jdks
from tests.packaging.containers import (DAC_OVERRIDE, DOCKERS_CAPABILITIES, STATIC, SYS_PTRACE,
                                        Container)
from tests.recording import check_first_rows

PLACES = ["host", "debug", "unprivileged", "inside"]


@pytest.fixture
def server(start, image):
    return Container(start, image, image.add_server())


@pytest.mark.parametrize("place", PLACES)
def test_a_c_program_on_glibc_2_17(server, place):
    assert not Path(f"/proc/{server.pid}/root/tmp").exists()
    view = server.view(place)
    assert view.ask("record", "start")["state"] == "recording"
    server.program.grow(1)
    why, owners, sites, threads = view.ask_all("why", "owners", "sites", "sites --by thread")
    assert why["process"]["allocator_version"] == "2.17" and why["warnings"] == []
    assert owners["rows"][0]["owner"] == "server!lookup_table"
    assert owners["rows"][0]["bytes"] == pytest.approx(8 * MIB, abs=4096)
    assert site_bytes(sites, "parse_header") == 16 * MIB and sites["rows"][0]["complete"]
    frame = sites["rows"][0]["frames"][sites["rows"][0]["leading_frame"]]
    source = (ROOT / "tests/targets/lost_blocks.c").read_text().splitlines()
    assert frame["function"] == "parse_header" and "strdup(" in source[frame["line"] - 1]
    assert threads["rows"][0]["name"] == f"server ({view.name})"
    assert view.ask("record", "stop")["state"] == "stopped"
    assert server.program.grow(1)


@pytest.mark.parametrize("place", ["host", "debug", "unprivileged"])
def test_every_command(server, nobody, place):
    server.program.grow(1)
    (nobody.folder / "out").mkdir()
    (nobody.folder / "out").chmod(0o777)
    out = Path("/app") if place == "debug" else nobody.folder / "out"
    arguments = {"who": "lookup_table", "dump": "lookup_table", "record": "--for 10ms",
                 "save": out / "saved", "diff": out / "saved", "watch": "--count 1",
                 "report": f"-o {out}/report.html"}
    names = [each["name"].split()[0] for each in json.loads(run("help", "--json").stdout)["rows"]
             if each["section"] == "Commands"]
    # `objects` needs a runtime, which this C program does not have.
    commands = [f"{name} {arguments.get(name, '')}" for name in names
                if name not in ("objects", "refresh", "sleep", "source", "help", "quit")]
    results = server.view(place).ask_all(*commands, "leaks --fork")
    assert all(each["warnings"] == [] for each in results)
    assert results[-1]["total"]["bytes"] == pytest.approx(32 * MIB, rel=0.05)
    by_name = {each["command"]: each for each in results}
    assert by_name["who"]["description"] == "server!lookup_table"
    assert "main" in functions(by_name["threads"]["rows"][0])
    assert row(by_name["modules"], name="libc-2.17.so")["path"] == "/lib64/libc-2.17.so"
    assert abs(by_name["diff"]["total"]["bytes"]) < MIB


@pytest.mark.parametrize("capabilities, cure", [
    (DOCKERS_CAPABILITIES, "--cap-add SYS_PTRACE"), (SYS_PTRACE, "--cap-add DAC_OVERRIDE")])
def test_a_missing_capability_is_named(server, capabilities, cure):
    done = server.view("debug", capabilities).run("why")
    assert done.returncode == 3 and cure in done.stderr
    assert server.view("debug", SYS_PTRACE | DAC_OVERRIDE).text("record", "--for", "1ms")


@pytest.mark.parametrize("namespace, program", [("--mount", "/whymem"), ("--pid", STATIC)])
def test_the_proc_of_another_namespace_is_refused(server, namespace, program):
    """The number would mean one process to /proc and another to ptrace. No pid is this large."""
    done = run("-t", server.pid, namespace, program, 1 << 30, "why", program="nsenter")
    assert done.returncode == 3 and "another pid namespace" in done.stderr


@pytest.mark.parametrize("is_old, places", [(True, ["unprivileged", "debug"]),
                                            (False, ["host", "debug"])])
def test_a_jvm(start, image, is_old, places):
    """JDK 8 on glibc 2.17, and the JDK at hand on this machine's."""
    jdk = Jdk(ROOT / "build/jdks/8") if is_old else find_jdks()[0]
    if is_old:
        image.add_old_glibc()
    else:
        image.add_libraries_of(jdk.home / "lib/server/libjvm.so")
    shutil.copy("/usr/lib/x86_64-linux-gnu/libz.so.1", image.root / "lib64")
    shutil.copytree(jdk.home, image.root / "java", ignore_dangling_symlinks=True,
                    ignore=shutil.ignore_patterns("jmods", "*.zip", "man", "legal"))
    shutil.copytree(jdk.compile([SOURCES / "DeflaterLeak.java", SOURCES / "Driver.java"]),
                    image.root / "app", dirs_exist_ok=True)
    container = Container(start, image, "/java/bin/java", "-cp", "/app", "DeflaterLeak")
    held = 0
    for place in places:
        view = container.view(place)
        view.text("record", "start")
        stated = container.program.grow(1)
        held += stated
        sites, why, threads = view.ask_all("sites", "why", "threads")
        check_first_rows(sites, "DeflaterLeak.openSession", stated)
        assert sites["rows"][0]["complete"]
        assert (why["process"]["allocator_version"] == "2.17") == is_old
        assert why["rows"][0]["owner"] == "DeflaterLeak.SESSIONS"
        assert why["rows"][0]["allocated_bytes"] == pytest.approx(held, rel=0.1)
        assert "Driver.serve" in functions(row(threads, name="main"))
        assert view.ask("record", "stop")["state"] == "stopped"
