"""The static binary, with nothing around it."""
import json
import re
import shutil
import subprocess

import pexpect

from tests.harness import MIB, RECORDER, ROOT, TIMEOUT, WHYMEM, build, debuginfod, run, site_bytes
from tests.packaging.containers import STATIC, Container


def test_it_runs_in_an_empty_root(root, tmp_path):
    shutil.copy(STATIC, tmp_path)
    shutil.copy(ROOT / "tests/e2e/format-3.zst", tmp_path)
    assert run(tmp_path, "/whymem", "--version", program="chroot").stdout == run("--version").stdout
    done = run(tmp_path, "/whymem", "/format-3.zst", "why", "--json", program="chroot")
    assert json.loads(done.stdout)["process"]["name"] == "bare"
    done = run(tmp_path, "/whymem", 1 << 30, "why", program="chroot")
    assert done.returncode == 3 and "/proc is not mounted" in done.stderr


def test_the_prompt_needs_no_terminfo_locale_or_users(root, tmp_path):
    shutil.copy(STATIC, tmp_path)
    shutil.copy(ROOT / "tests/e2e/format-3.zst", tmp_path)
    prompt = pexpect.spawn(shutil.which("chroot"), [str(tmp_path), "/whymem", "/format-3.zst"],
                           env={"TERM": "xterm-256color", "LANG": "en_US.UTF-8"}, timeout=TIMEOUT)
    prompt.expect_exact("format-3.zst> ")
    prompt.send("source ~no\t\x15thr\t\r")
    prompt.expect_exact("bare+0x401008")
    prompt.sendeof()
    prompt.expect(pexpect.EOF)
    assert prompt.wait() == 0


def test_it_loads_none_of_the_machines_libraries(start, nobody, tmp_path):
    """The other binary would, for debuginfod and for the name of the process's user."""
    target = start(build("lost_blocks.c", "-s"))
    subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / "latin"], check=True)
    (tmp_path / "served").mkdir()

    def opened(*command):
        done = run("-f", "-e", "trace=openat", *command, program="strace",
                   env={**env, "LOCPATH": str(tmp_path), "LC_ALL": "latin"})
        return done.stdout + done.stderr

    with debuginfod(tmp_path) as env:
        assert "libdebuginfod" in opened(WHYMEM, target.pid, "modules")
        trace = opened(STATIC, target.pid, "modules")
        assert "asks no debuginfod" in trace
        trace += opened("-u", "nobody", nobody.copy(STATIC), target.pid, "why")
    assert "another user, root (uid 0)" in trace
    assert not re.search("libdebuginfod|nsswitch|gconv|ld.so.cache", trace)


def test_it_answers_as_the_other_binary_does(start, tmp_path):
    target = start("session_registry.cpp")
    target.grow(1)
    saved = target.save(tmp_path / "saved")
    commands = "why", "owners g_sessions", "threads", "blocks --by type"
    assert saved.ask_all(*commands, program=STATIC) == saved.ask_all(*commands)
    assert "█" in target.text("why", program=STATIC, env={"LANG": "C.UTF-8"})


def test_run_in_a_read_only_root_takes_the_library_beside_it(start, image):
    shutil.copy(RECORDER, image.root)
    container = Container(start, image, "/whymem", "run", "--", image.add_server())
    sites = container.view("host").ask("sites")
    assert site_bytes(sites, "main") >= 8 * MIB
