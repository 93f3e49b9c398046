"""The Go heap, with the system's Go."""
import gzip
import json
import re
import shutil
import subprocess

import pytest

from tests.go import checks
from tests.go.checks import BLOCKED, LEAKS, WHOLE
from tests.go.programs import SESSIONS, STRIPPED, build_go, place_of
from tests.harness import MIB, Subject, Target, functions, row

FIRST = ["map", "goroutine", "context", "timer", "local"]


@pytest.mark.parametrize("kind", [
    kind if kind in FIRST else pytest.param(kind, marks=pytest.mark.long) for kind in LEAKS])
def test_the_first_finding(start, kind):
    target = start(build_go("leaks"), kind)
    why = target.ask("why", *WHOLE)
    checks.check_leak(why["rows"][0], kind)
    checks.check_whole(why)
    assert target.ask("owners", why["rows"][0]["owner"])["total"]["bytes"] > 23 * MIB


@pytest.mark.long
def test_all_leaks_at_once(start):
    checks.check_all_leaks(start(build_go("leaks"), *LEAKS).ask("why", *WHOLE))


def test_a_stripped_program_leads_to_its_source(start):
    kinds = ["map", "slice", "goroutine"]
    why = start(build_go("leaks", STRIPPED), *kinds).ask("why", *WHOLE)
    checks.check_stripped(why, kinds)
    assert "main.newSession" in functions(why["rows"][0])


@pytest.fixture(scope="module")
def leaking():
    with Target(build_go("leaks"), "goroutine", "map") as target:
        yield target


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), (STRIPPED,)])
def test_the_lists_of_the_standard_library_own_nothing(start, flags):
    checks.check_holders(start(build_go("holders", *flags)).ask("why", *WHOLE))


@pytest.mark.long
def test_a_recursion_and_a_past_peak_of_goroutines(start):
    deep, ended = start(build_go("stacks")).settle().ask("why", *WHOLE)["rows"][:2]
    assert deep["owner"] == "goroutine main.descend" and "recursion" in deep["advice"]
    assert ended["owner"] == "the records of goroutines that have ended"
    assert ended["count"] == pytest.approx(20000, rel=0.01) and "at once" in ended["advice"]


def test_counts_agree_with_the_runtime(start):
    target = start(build_go("leaks"), "goroutine", "map", env={"SAMPLE_BYTES": "1"})
    objects, threads, sites = checks.check_counts(target)
    assert row(objects, type="main.Session")["objects"] == 2 * SESSIONS
    assert sites["rows"][0]["blocks"] == 2 * SESSIONS and sites["rows"][0]["margin_bytes"] == 0
    blocked = threads["tasks"][0]
    assert (blocked["count"], blocked["owner"]) == (SESSIONS, BLOCKED)
    assert blocked["state"] == "chan send"
    assert blocked["created_by"] == f"main.ask ({place_of('leaks', '// starts')})"
    assert 0 < blocked["waited_seconds"] < 60 and "main.reply" in functions(blocked)
    reading, = [each for each in threads["rows"] if "main.main" in functions(each)]
    assert any(frame["inlined"] and frame["function"] == "syscall.Read"
               for frame in reading["frames"])


@pytest.mark.xdist_group("go")
def test_the_profile_gives_sites_without_a_recording(leaking, tmp_path):
    why, sites, owners = leaking.ask_all("why", "sites", "sites --by owner", flags=WHOLE)
    for each in why["rows"][0], sites["rows"][0]:
        frame = each["frames"][each["leading_frame"]]
        assert f"{frame['file']}:{frame['line']}".endswith(place_of("leaks", "// allocates"))
    assert sites["profile"] == "Go" and sites["sample_bytes"] == 512 << 10
    first = sites["rows"][0]
    assert abs(first["bytes"] - 2 * SESSIONS * 8192) < 2 * first["margin_bytes"]
    assert {each["name"] for each in owners["rows"][:2]} == {"main.sessions", BLOCKED}
    leaking.text("sites", "--format", "pprof", "-o", tmp_path / "heap.pb.gz")
    assert b"main.newSession" in gzip.decompress((tmp_path / "heap.pb.gz").read_bytes())


@pytest.mark.xdist_group("go")
def test_files_give_the_same_answers(leaking, tmp_path):
    def answers(subject, *more):
        why, objects, threads, *_ = subject.ask_all("why", "objects", "threads", *more, flags=WHOLE)
        return ([(each["path"], each["count"]) for each in why["rows"][:2]],
                objects["rows"][0]["objects"],
                [(each["state"], functions(each)) for each in threads["tasks"]],
                [functions(each) for each in threads["rows"] if "main.main" in functions(each)])

    live = answers(leaking, f"save {tmp_path}/saved")
    assert answers(Subject(tmp_path / "saved")) == live


@pytest.mark.long
def test_cores_give_the_same_answers(dumping, tmp_path):
    target = dumping(build_go("leaks"), "goroutine", "map", env={"GOTRACEBACK": "crash"},
                     stderr=subprocess.DEVNULL)
    for core in target.gcore(tmp_path), target.crash():
        why, threads = core.ask_all("why", "threads")
        checks.check_leak(why["rows"][0], "goroutine")
        checks.check_leak(why["rows"][1], "map")
        assert threads["tasks"][0]["count"] == SESSIONS
    # Each thread is in the handler of SIGQUIT.
    reading, = [each for each in threads["rows"] if "main.main" in functions(each)]
    assert "runtime.sighandler" in functions(reading) and reading["complete"]


@pytest.mark.xdist_group("go")
def test_who_has_an_object(leaking):
    found = leaking.ask("dump", "main.sessions")
    header = leaking.ask("who", re.search(r"0x[0-9a-f]{10,}", str(found["rows"]))[0])
    assert header["object"]["type"] == "map[string]*main.Session"
    assert header["owner"] == header["rows"][0]["where"] == "main.sessions"


@pytest.mark.xdist_group("go")
def test_no_malloc_is_an_empty_heap(leaking):
    heap, leaks, watch, why = leaking.ask_all(
        "heap", "leaks --fail-over 0", "watch --count 1", "why")
    assert (heap["allocator"], heap["total"]["blocks"]) == ("go", 0)
    assert heap["warnings"] == leaks["warnings"] == []
    for kind in "go-heap", "go-runtime":
        assert watch["ledger"][kind] == pytest.approx(why["ledger"][kind], abs=MIB // 4)


@pytest.mark.parametrize("flags", [(), (STRIPPED,)])
def test_diff_names_what_has_grown(start, tmp_path, flags):
    target = start(build_go("leaks", *flags), "map")
    base = target.save(tmp_path / "base", *WHOLE)
    target.tell("grow")
    diff = target.ask("diff", base.name, *WHOLE)
    grown = [each for each in diff["rows"] if each["by"] == "owner"]
    assert grown[0]["name"] == base.ask("why")["rows"][0]["owner"]
    assert grown[0]["before_bytes"] == pytest.approx(grown[0]["bytes"], rel=0.02)


def test_garbage_is_no_leak(start):
    target = start(build_go("leaks"), "garbage")
    why = target.ask("why", *WHOLE)
    assert (why["rows"][0]["verdict"], why["rows"][0]["kind"]) == ("awaiting-gc", "go-heap")
    assert why["rows"][0]["bytes"] == pytest.approx(target.facts["bytes"], rel=0.02)


def test_idle_spans_are_retained(start):
    """The runtime gives them back bit by bit."""
    target = start(build_go("leaks"), *["slice"] * 5, "idle")
    first = target.ask("why", *WHOLE)["rows"][0]
    assert (first["verdict"], first["kind"]) == ("retained", "go-heap")
    assert json.loads(target.tell("count"))["idle_bytes"] - 2 * MIB < first["bytes"]
    assert first["bytes"] < target.facts["idle_bytes"] + 2 * MIB
    assert "GOMEMLIMIT" in first["advice"] and "idle pages" in first["advice"]


def test_an_unknown_release_is_unexplained(start, tmp_path):
    program = shutil.copy(build_go("leaks", STRIPPED), tmp_path / "future")
    program.write_bytes(re.sub(rb"(?s)(\xff Go buildinf:.{19}go1\.)\d\d", rb"\g<1>99",
                               program.read_bytes()))
    target = start(program, "map")
    why = target.ask("why")
    assert why["rows"][0]["verdict"] == "unexplained" and why["rows"][0]["bytes"] > 23 * MIB
    assert any("go1.99" in warning for warning in why["warnings"])
    assert target.run("leaks", "--fail-over", "1G").returncode != 0


@pytest.mark.long
def test_a_torn_copy_is_approximate(start):
    target = start(build_go("busy"))
    for _ in range(20):
        why = target.ask("why", "--max-pause", "0")
        assert why["capture"]["approximate"] and why["warnings"]
        first = next(each for each in why["rows"] if each["verdict"] in ("held", "unexplained"))
        assert first["verdict"] == "unexplained" or first["owner"] == "main.kept"
        assert all(each["verdict"] != "lost" for each in why["rows"])


@pytest.mark.long
def test_a_program_whose_file_is_in_a_mount_namespace(root, start, tmp_path):
    script = 'mount -t tmpfs none "$1" && cp "$0" "$1/server" && exec "$1/server" map'
    target = start("unshare", "--mount", "sh", "-c", script, build_go("leaks"), tmp_path)
    checks.check_leak(target.ask("why", *WHOLE)["rows"][0], "map")


@pytest.mark.repeats
def test_a_busy_program(start):
    checks.check_busy(start(build_go("busy")), 3)
