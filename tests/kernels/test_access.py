"""Yama, other users and seccomp; and that the target does not notice on these kernels either."""
import pytest

from tests.blocking import NEVER, check_natural_end, check_timeouts
from tests.harness import site_bytes
from tests.kernels.guest import AS_NOBODY

SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
DOCKER = ["like_docker"]


def check_all_works(target, prefix, *force):
    target.grow(1)
    for options in [], ["--fork", *force]:
        why = target.ask("why", *options, prefix=prefix)
        assert why["warnings"] == [] and why["rows"][0]["verdict"] == "lost"
    target.text("record", "start", *force, prefix=prefix)
    stated = target.grow(1)
    assert site_bytes(target.ask("sites", prefix=prefix), "main") == stated
    assert target.ask("record", "stop", *force, prefix=prefix)["state"] == "stopped"


def check_refused(target, prefix, cause):
    for command in ["why"], ["record", "start"]:
        done = target.run(*command, prefix=prefix)
        assert done.returncode == 3 and cause in done.stderr, done.stderr


@pytest.mark.long
def test_a_users_own_process(setting, start):
    setting(SCOPE, 0)
    check_all_works(start("lost_blocks.c", prefix=AS_NOBODY), AS_NOBODY)


def test_a_program_that_allows_any_tracer(setting, start):
    """Its fork does not inherit that."""
    setting(SCOPE, 1)
    target = start("lost_blocks.c", prefix=AS_NOBODY)
    target.grow(1)
    assert target.ask("why", prefix=AS_NOBODY)["rows"][0]["verdict"] == "lost"
    done = target.run("leaks", "--fork", prefix=AS_NOBODY)
    assert done.returncode == 3 and "ptrace_scope" in done.stderr
    assert target.proc(f"task/{target.pid}/children") == ""
    assert target.ask("record", "start", prefix=AS_NOBODY)["state"] == "recording"


@pytest.mark.parametrize("scope", [1, pytest.param(2, marks=pytest.mark.long)])
def test_yama_is_named_and_sudo_is_the_cure(setting, start, scope):
    setting(SCOPE, scope)
    target = start("restless.c", "ballast", 8, prefix=AS_NOBODY)
    check_refused(target, AS_NOBODY, f"ptrace_scope is {scope}")
    assert target.ask("why")["rows"][0]["owner"] == "restless!g_ballast"


def test_another_users_process(start):
    check_refused(start("restless.c", "ballast"), AS_NOBODY, "another user")


@pytest.mark.parametrize("whymem, force", [
    pytest.param([], [], id="from-the-host", marks=pytest.mark.long),
    pytest.param([*AS_NOBODY, *DOCKER], ["--force"], id="from-inside")])
def test_a_filter_like_dockers(setting, start, whymem, force):
    setting(SCOPE, 0)
    check_all_works(start("lost_blocks.c", prefix=[*AS_NOBODY, *DOCKER]), whymem, *force)


@pytest.mark.parametrize("seccomp, whymem", [
    ("open", []), pytest.param("none", [], marks=pytest.mark.long),
    pytest.param("strict", [], marks=pytest.mark.long),
    pytest.param("open", DOCKER, marks=pytest.mark.long)])
def test_every_kind_of_call_goes_on_waiting(start, seccomp, whymem):
    target = start("blocking.c", seccomp, NEVER).settle()
    for command in ["why"], ["leaks", "--fork", "--force"]:
        assert not target.ask(*command, prefix=whymem)["capture"]["approximate"]
    done = target.run("record", "--for", "1ms", "--force", prefix=whymem)
    assert done.returncode == (seccomp == "strict"), done.stderr
    check_natural_end(target)


@pytest.mark.long
def test_no_timeout_fires_early_or_starts_over(guest, start):
    targets = [start("blocking.c", "open", 30000, *names)
               for names in ([], ["epoll_wait+timed"], ["nanosleep+timed"])]
    guest.text("sleep 10")
    for target in targets:
        target.text("why")
        target.text("record", "start")
    for target in targets:
        check_timeouts(target, 30000, 40000)


def test_vector_registers_survive(start):
    target = start("unsuspecting.c", "vectors")
    assert target.ask("heap", "--fork")["warnings"] == []
    assert target.ask("record", "start")["state"] == "recording"
    assert target.ask("record", "stop")["state"] == "stopped"
    assert target.states() == {"R"}
