"""Go with C beside it."""
import pytest

from tests.go.checks import check_native
from tests.go.programs import build_go
from tests.harness import build


def test_cgo(start):
    check_native(start(build_go("native", cgo=True), env={"LOSE": "1"}).settle())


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
