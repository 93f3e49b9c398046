"""Programs that invite wrong blame, a false leak or a false all-clear."""
import re
import shutil
import signal
import subprocess

import pytest

from tests.harness import MIB, TARGETS, WHYMEM, build, row, wait_until
from tests.heap_checks import check_findings_add_up


def check_unwalked(target, name, least):
    why = target.ask("why")
    check_findings_add_up(why)
    assert why["rows"][0]["verdict"] == "unexplained" and why["rows"][0]["bytes"] >= least
    assert name in why["rows"][0]["summary"]
    done = target.run("leaks", "--fail-over", "1m")
    assert done.returncode == 1 and name in done.stderr and "No block is lost" not in done.stdout
    assert target.run("leaks", "--fail-over", "1g").returncode == 0


def test_an_unknown_allocator_belongs_to_no_global(start):
    check_unwalked(start("misleading.c", "own_allocator"), "an unknown heap", 16 * MIB)


def test_a_pointer_into_the_middle_claims_no_mapping(start):
    check_unwalked(start("misleading.c", "middle"), "anonymous mapping", 16 * MIB)


def test_a_buffer_with_cursors_keeps_its_owner(start):
    target = start("misleading.c", "buffer")
    assert target.ask("why")["rows"][0]["owner"] == "misleading!pool_base"
    assert target.run("leaks", "--fail-over", "0").returncode == 0


@pytest.mark.parametrize("name, command", [
    ("the PHP heap", ["php", "-n", "-r", "for ($i = 0; $i < 200000; $i++) $a[] = str_repeat('x', "
                      "99) . $i; $b = str_repeat('y', 9000000); echo PHP_EOL; fgets(STDIN);"]),
    ("the Ruby heap", ["ruby", "--disable-gems", "-e",
                       "$a = (1..700000).map(&:to_s); puts; STDOUT.flush; gets"])])
def test_an_interpreter_with_a_heap_of_its_own(start, name, command):
    check_unwalked(start(*command), name, 30 * MIB)


@pytest.mark.parametrize("way", ["dlmopen", "audit"])
def test_a_second_libc(start, way):
    env = {"LD_AUDIT": build("auditor.c", "-shared", "-fPIC")} if way == "audit" else {}
    target = start("misleading.c", "second_libc", way, env=env)
    assert len(set(re.findall(r"^(\w+)\S+ r-xp .*libc\.so", target.proc("maps"), re.M))) == 2
    assert target.ask("leaks")["total"]["blocks"] in (19, 20)
    target.text("record", "start")
    target.process.send_signal(signal.SIGUSR1)
    wait_until(target.count, "it has leaked again")
    sites = target.ask("sites", "--by", "function")
    assert row(sites, name="leak_one")["bytes"] == 100 * 1024
    assert "second C library" in sites["warnings"][0]


def test_pointers_that_only_the_kernel_has(dumping, tmp_path):
    target = dumping("misleading.c", "kernel")
    for subject in target, target.save(tmp_path / "saved"):
        owners, leaks = subject.ask_all("owners", "leaks")
        assert row(owners, root="kernel")["blocks"] == 256 + 8
        assert (leaks["total"]["blocks"], leaks["warnings"]) == (0, [])
    why, leaks = target.crash().ask_all("why", "leaks")
    assert "epoll" in row(why, verdict="lost")["detail"] and "epoll" in leaks["warnings"][0]


def test_pointers_with_tags(start):
    owners, leaks = start("misleading.c", "tagged").ask_all("owners", "leaks")
    assert row(owners, owner="misleading!g_queue")["blocks"] == 1000
    assert leaks["total"]["blocks"] == 0


@pytest.mark.parametrize("name", ["Bob's", '"a"  $b `c`', "tab\there", b"not \xff UTF-8"])
def test_a_suggested_command_runs_as_printed(start, name):
    target = start("misleading.c", "named", name)
    command = re.search(r"`(owners .*')` shows", target.text("why"))[1]
    in_shell = subprocess.check_output(f"{WHYMEM} {target.pid} {command}", shell=True, text=True)
    assert "holds 8.0 MiB" in in_shell and "holds 8.0 MiB" in target.text(input=command)


@pytest.mark.parametrize("copy, names", [
    ("other.c", r"cache \((misleading|other)\.c\)"), ("other/misleading.c", r"cache \(0x\w+\)")])
def test_static_variables_of_one_name(start, tmp_path, copy, names):
    (tmp_path / "other").mkdir()
    shutil.copy(TARGETS / "misleading.c", tmp_path / copy)
    program = build("misleading.c", str(tmp_path / copy), f"-I{TARGETS}", "-fcommon")
    target = start(program, "statics")
    for subject in target, target.save(tmp_path / "saved"):
        first, second = subject.ask("owners")["rows"][:2]
        assert first["owner"] != second["owner"]
        assert [round(each["bytes"] / MIB) for each in (first, second)] == [
            3, 1 if copy == "other.c" else 3]
        for each in first, second:
            assert re.fullmatch(f"misleading!{names}", each["owner"])
            assert subject.ask("who", each["owner"])["holds"]["owner"] == each["owner"]
    shutil.rmtree(program.parent)


def test_the_fields_of_a_large_global_are_separate_findings(start):
    why = start(WHYMEM, "run", "--", build("misleading.c"), "fields").ask("why")
    check_findings_add_up(why)
    replies, sessions = why["rows"][:2]
    assert replies["owner"] == sessions["owner"] == "misleading!g_server"
    # The block of `name` is too small for a finding, and stays with the largest single field.
    assert (replies["count"], sessions["count"]) == (1000, 50000 + 1)
    assert sessions["path"][1].startswith("field at +0x140: ")
    assert sessions["site_bytes"] == 50000 * 120 + 20


def test_sites_rank_by_resident_bytes_and_skip_wrappers(start):
    target = start(WHYMEM, "run", "--", build("misleading.c", "-g"), "sites")
    names = [each["name"] for each in target.ask("sites", "--by", "function")["rows"]]
    assert names[:3] == ["load_images", "load_fonts", "reserve"]
    assert re.search(r"^5\.0 MiB resident \(1\.0 GiB allocated\)", target.text("sites"))


def test_a_rust_site_is_named_after_the_program(start, tmp_path):
    program = tmp_path / "producer"
    subprocess.run(["rustc", "-g", "-O", "-o", program, TARGETS / "producer.rs"], check=True)
    text = start(WHYMEM, "run", "--", program).text("sites")
    assert re.search(r"1\. 8\.0 MiB in 1,024 blocks, from \S*produce at", text)
    assert re.search(r"#\d+ +\S*produce at \S+producer.rs:6", text)


def test_an_interpreters_free_list_owns_no_object(start):
    target = start(build("free_list.c", "-g", "-rdynamic"))
    first = target.ask("why")["rows"][0]
    assert first["owner"] == "Python objects" and first["bytes"] >= target.facts["bytes"]
