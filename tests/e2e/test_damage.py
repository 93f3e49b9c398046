"""Damage costs the damaged part and gives a warning: no crash, hang or silent wrong total."""
import re

import pytest

from tests.harness import row

EVERY_COMMAND = ["why", "maps", "heap", "blocks --list", "owners", "leaks", "who g_blocks",
                 "dump g_blocks", "threads", "modules"]


def test_an_overwritten_header_costs_one_block(start):
    target = start("damaged.c", "overflow")
    owners, leaks = target.ask_all("owners", "leaks")
    assert f"just past the block at {target.facts['block']:#x}" in owners["warnings"][0]
    assert owners["capture"]["approximate"]
    assert row(owners, owner="damaged!g_blocks")["blocks"] == 1999
    assert leaks["total"]["blocks"] == 10
    assert target.run("heap", "--fail-over", "1G").returncode == 1


@pytest.mark.parametrize("scenario, warning", [
    ("tcache-cycle", r"tcache of thread \d+\) has a cycle"),
    ("fastbin-cycle", r"fastbin of arena 0\) has a cycle"),
    ("wild-link", r"tcache of thread \d+\) leads out of the heap")])
def test_after_a_broken_free_list_nothing_is_called_lost(start, scenario, warning):
    why, leaks = start("damaged.c", scenario).ask_all("why", "leaks")
    assert re.search(warning, why["warnings"][0])
    assert "lost" not in [each["verdict"] for each in why["rows"] + leaks["rows"]]
    assert leaks["total"]["blocks"] is None and leaks["total"]["unexplained_blocks"] >= 10
    assert row(why, owner="damaged!g_blocks")["count"] == 2000


@pytest.mark.parametrize("scenario, warning", [
    ("bin-cycle", "is broken or has a cycle"), ("mapped-header", "counts 1 mapped chunk")])
def test_other_damage_is_reported(start, scenario, warning):
    leaks = start("damaged.c", scenario).ask("leaks")
    assert warning in leaks["warnings"][0]
    assert leaks["total"]["blocks"] == 10


def test_an_unknown_layout_gets_no_totals(start):
    target = start("damaged.c", "arena")
    (heap, why, threads), resident = target.steadily(target.ask_all, "heap", "why", "threads")
    assert heap["allocator"] == "glibc" and "unknown layout" in heap["warnings"][0]
    assert heap["total"]["bytes"] is None
    assert why["total"]["bytes"] == resident
    assert threads["rows"][0]["complete"]


@pytest.mark.parametrize("seed", range(10))
def test_a_scribbled_heap(start, seed):
    target = start("damaged.c", "scribbled", seed)
    (why, _, heap, *_), resident = target.steadily(target.ask_all, *EVERY_COMMAND)
    assert any("heap damage" in warning for warning in heap["warnings"])
    assert 1000 < heap["total"]["blocks"] < 2200
    assert why["total"]["bytes"] == resident
    assert target.count() == 0
