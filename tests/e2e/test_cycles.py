"""Lost objects that keep each other alive, and the fields through which they do."""
import re

import pytest

from tests.compilers import build_cxx, build_rust
from tests.harness import MIB, row

FAMILY = "Child.parent and Parent.children", "Child.parent"
TIMER = "Session.timer and Timer.on_expiry", "the callback"
CXX = {"family": FAMILY, "family-new": FAMILY, "timer": TIMER, "timer-new": TIMER}
RUST = {"family": FAMILY, "peers": ("Peer.other", "Peer.other"),
        "callback": ("Widget.on_click", "the callback")}
LIBRARIES = ["libstdc++", pytest.param("libc++", marks=pytest.mark.long)]
COMPILERS = ["rustc", pytest.param("/usr/bin/rustc", marks=pytest.mark.long)]


def check_cycles(subject, fields, cure):
    lost = row(subject.ask("why"), verdict="lost")
    found = re.fullmatch(r"lost in (\d+) cycles, through (.*)", lost["summary"])
    # Stale words on the stack may hold the last two.
    assert found and int(found[1]) in (510, 511, 512) and found[2] == fields, lost["summary"]
    assert lost["bytes"] == pytest.approx(8 * MIB, rel=0.04)
    assert cure in lost["advice"]


@pytest.mark.parametrize("kind", CXX)
@pytest.mark.parametrize("library", LIBRARIES)
def test_cycles_of_shared_ptr(start, library, kind):
    fields, weakened = CXX[kind]
    check_cycles(start(build_cxx("cycles.cpp", library), kind).settle(), fields,
                 f"std::weak_ptr in {weakened}")


@pytest.mark.parametrize("kind", RUST)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_cycles_of_rc_and_arc(start, tmp_path, compiler, kind):
    fields, weakened = RUST[kind]
    target = start(build_rust("cycles.rs", compiler), kind).settle()
    check_cycles(target.save(tmp_path / "saved"), fields, f"Weak in {weakened}")
    assert target.ask("leaks")["rows"][0]["type"] == "u8[]"


@pytest.mark.parametrize("source, compile", [("cycles.cpp", build_cxx), ("cycles.rs", build_rust)])
def test_a_weak_pointer_closes_no_cycle(start, source, compile):
    lost = row(start(compile(source), "weak").settle().ask("why"), verdict="lost")
    assert "cycle" not in lost["summary"] + lost["advice"]


def test_each_large_kind_of_cycle_is_named(start):
    lost = row(start(build_cxx("cycles.cpp"), "both").settle().ask("why"), verdict="lost")
    for fields, weakened in FAMILY, TIMER:
        assert fields in lost["summary"] and f"weak_ptr in {weakened}" in lost["advice"]
