"""The same answers under every allocator."""
import pytest

from tests.allocators.checks import check_pinned, check_vectors

PRELOADS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "mimalloc": "libmimalloc.so.2",
            "tcmalloc": "libtcmalloc_minimal.so.4"}


@pytest.fixture(params=PRELOADS)
def env(request):
    return {"LD_PRELOAD": PRELOADS[request.param]}


def test_who_pins_free_memory(start, env):
    check_pinned(start("census.c", "pinned", env=env))


def test_the_end_of_a_vector_holds_nothing(start, env):
    check_vectors(start("census.c", "vectors", env=env))


@pytest.mark.parametrize("program, verdict, owner", [
    ("session_registry.cpp", "held", "session_registry!g_sessions"),
    ("lost_blocks.c", "lost", None), ("mmap_leak.c", "unexplained", None)])
def test_the_first_finding(start, env, program, verdict, owner):
    target = start(program, env=env)
    stated = target.grow(2)
    first = target.ask("why")["rows"][0]
    assert (first["verdict"], first["owner"]) == (verdict, owner)
    assert 0.9 * stated <= first["bytes"] <= 1.3 * stated
