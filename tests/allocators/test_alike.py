"""The same answers under every allocator."""
import pytest

from tests.allocators.checks import check_pinned, check_vectors
from tests.harness import MIB, build, row

PRELOADS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "mimalloc": "libmimalloc.so.2",
            "tcmalloc": "libtcmalloc_minimal.so.4"}

LEAKS = {"session_registry.cpp": ("held", "session_registry!g_sessions"),
         "branching.c": ("held", "branching!g_blocks"),
         "lost_blocks.c": ("lost", None), "mmap_leak.c": ("unexplained", None)}


@pytest.fixture(params=PRELOADS)
def env(request):
    return {"LD_PRELOAD": PRELOADS[request.param]}


def test_who_pins_free_memory(start, env):
    check_pinned(start("census.c", "pinned", env=env))


def test_the_end_of_a_vector_holds_nothing(start, env):
    check_vectors(start("census.c", "vectors", env=env))


def start_on(start, allocator, source, *arguments):
    if allocator == "musl":
        return start(build(source, compiler="musl-gcc"), *arguments)
    return start(source, *arguments, env={"LD_PRELOAD": PRELOADS[allocator]})


# musl-gcc has no C++ library.
@pytest.mark.parametrize("allocator, source", [
    (allocator, source) for source in LEAKS for allocator in [*PRELOADS, "musl"]
    if allocator != "musl" or source.endswith(".c")])
def test_the_first_finding(start, allocator, source):
    target = start_on(start, allocator, source)
    stated = target.grow(2)
    why = target.ask("why")
    first = why["rows"][0]
    assert (first["verdict"], first["owner"]) == LEAKS[source] and why["warnings"] == []
    assert 0.9 * stated <= first["bytes"] <= 1.3 * stated


@pytest.mark.parametrize("allocator", [*PRELOADS, "musl"])
def test_retention_is_no_leak(start, allocator):
    """Each allocator keeps a different share of the freed memory."""
    target = start_on(start, allocator, "arena_retention.c")
    target.grow(2)
    findings = target.ask("why")["rows"]
    assert (findings[0]["verdict"], findings[0]["kind"]) == ("retained", "malloc-free")
    assert findings[0]["bytes"] > 4 * MIB
    assert "lost" not in [each["verdict"] for each in findings]


@pytest.mark.parametrize("allocator", [*list(PRELOADS)[1:], "musl"])
def test_who_and_diff(start, tmp_path, allocator):
    target = start_on(start, allocator, "branching.c")
    target.grow(1)
    target.save(tmp_path / "before")
    stated = target.grow(1)
    diff, blocks = target.ask_all(f"diff {tmp_path}/before", "blocks")
    assert row(diff, by="owner", name="branching!g_blocks")["allocated_bytes"] == stated
    assert target.ask("who", row(blocks, size=64)["example"])["owner"] == "branching!g_blocks"
