"""Go with C beside it."""
import pytest

from tests.go.checks import WHOLE, check_native
from tests.go.programs import build_go
from tests.harness import WHYMEM, build, functions


def test_cgo(start):
    check_native(start(build_go("native", cgo=True), env={"LOSE": "1"}).settle())


@pytest.mark.long
def test_the_recorder_names_the_c_code(start):
    target = start(WHYMEM, "run", "--", build_go("native", cgo=True), env={"LOSE": "1"}).settle()
    sites = target.ask("sites", "--lost", *WHOLE)
    assert sites["profile"] is None and 98 <= sites["total"]["blocks"] <= 100
    assert any(name.endswith("_Cfunc_lose") for name in functions(sites["rows"][0]))


@pytest.mark.long
def test_a_go_library_in_a_c_program(start):
    library = build_go("native", "-buildmode=c-shared", cgo=True)
    check_native(start(build("go/host.c"), library, env={"LOSE": "1"}).settle())


@pytest.mark.long
def test_nothing_is_lost_in_a_stripped_static_program(start):
    program = build_go("native", "-ldflags=-s -w -linkmode=external -extldflags=-static", cgo=True)
    target = start(program)
    assert target.run("leaks", "--fail-over", "0").returncode == 0
    assert "Image.pixels" in target.ask("why")["rows"][0]["path"]
