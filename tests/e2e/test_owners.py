"""`owners`, `leaks`, `who` and `dump`."""
import re
import sys

import pytest

from tests.harness import MIB, Subject, build, row


def test_ranks_nearness_and_strength(ranks):
    owners, leaks = ranks.ask_all("owners", "leaks")
    assert leaks["total"]["blocks"] == 0
    assert row(owners, owner="holders!g_list")["blocks"] == 40001
    assert row(owners, owner="holders!g_list")["path"][1:] == [
        "40,000 linked blocks (200 bytes each)"]
    assert "holders!g_junk" not in [each["owner"] for each in owners["rows"]]
    assert row(owners, owner="holders!z_near")["bytes"] > MIB
    assert row(owners, owner="holders!a_far")["blocks"] == 2
    assert row(owners, owner="holders!g_interior")["path"][1:] == [
        "2.0 MiB block (by an inner pointer)"]
    assert row(owners, owner="holders!t_cache (thread-local)")["blocks"] == 300
    assert row(owners, owner="a local of hold_in_thread")["blocks"] == 600


@pytest.mark.parametrize("spacing", [1, 5, 40, 1000])
def test_a_stripped_table_is_one_owner(start, spacing):
    target = start(build("holders.c", "-s"), "table", spacing)
    first = target.ask("owners")["rows"][0]
    assert re.fullmatch(r"holders!\.bss\+0x\w+\.\.0x\w+", first["owner"])
    assert first["blocks"] == target.facts["blocks"]
    assert target.ask("who", first["owner"])["holds"]["blocks"] == first["blocks"]


def test_merged_mappings_go_to_their_own_globals(start):
    owners = start("holders.c", "pools").ask("owners")
    first, second = row(owners, owner="holders!g_first_pool"), owners["rows"][1]
    assert (first["mapped_bytes"], first["blocks"]) == (9 * MIB + 4096, 500)
    assert (second["owner"], second["bytes"]) == ("holders!g_second_pool", 5 * MIB + 4096)


def test_direct_and_indirect_losses(start):
    leaks = start("holders.c", "rings").ask("leaks")
    counts = {each["size"]: (each["direct_blocks"], each["indirect_blocks"])
              for each in leaks["rows"]}
    assert counts == {40: (0, 5), 56: (1, 2), 72: (1, 3)}


def test_the_tree_below_an_owner(start):
    target = start("session_registry.cpp")
    target.grow(1)
    tree, short = target.ask_all("owners g_sessions", "owners sessions --top 3")
    assert [(each["path"][-1], each["own_blocks"]) for each in tree["rows"]] == [
        ("session_registry!g_sessions", 0), ("4,096 linked blocks (56 bytes each)", 4096),
        ("TlsSession", 3072), ("field at +0x20: 8,200-byte block", 3072),
        ("field at +0x8: 2,056-byte block", 3072),
        ("PlainSession", 1024), ("2,056-byte block", 1024)]
    assert sum(each["own_bytes"] for each in tree["rows"]) == tree["total"]["bytes"]
    assert (short["rows"], short["omitted_rows"]) == (tree["rows"][:3], 4)


def test_naming_an_owner(ranks):
    assert ranks.ask("owners", "a", "local", "of", "hold_in_thread")["total"]["blocks"] == 600
    unknown, ambiguous = ranks.run("owners", "g_nothing"), ranks.run("owners", "holders!g_")
    assert unknown.returncode == 1 and "`owners` lists them" in unknown.stderr
    assert ambiguous.returncode == 1 and "holders!g_list" in ambiguous.stderr


def test_who_gives_the_path_and_every_referrer(ranks):
    last, shared, freed, variable = ranks.ask_all(
        f"who {ranks.facts['last'] + 20:x}", f"who {ranks.facts['shared']:#X}",
        f"who {ranks.facts['freed']:#x}", "who g_list")
    assert int(last["block"]["address"], 16) == ranks.facts["last"]
    assert last["path"] == ["holders!g_list", "39,999 linked blocks (200 bytes each)",
                            "200-byte block"]
    assert (shared["verdict"], shared["owner"]) == ("held", "holders!z_near")
    assert {each["owner"] for each in shared["rows"]} >= {"holders!a_far", "holders!z_near"}
    assert (freed["block"]["state"], freed["block"]["size"]) == ("free", 3000)
    assert variable["holds"]["blocks"] == 40001


def test_who_on_a_lost_block(start):
    target = start("holders.c", "rings")
    indirect = row(target.ask("leaks"), size=40)["example"]
    who = target.ask("who", indirect)
    assert (who["verdict"], who["owner"], who["total"]["referrers"]) == ("lost", None, 1)


def test_dump_annotates_each_word(ranks):
    pointer, message = ranks.ask_all("dump holders!g_message",
                                     f"dump {ranks.facts['message']:x} 25")
    assert [int(each["value"], 16) for each in pointer["rows"]] == [ranks.facts["message"]]
    assert pointer["rows"][0]["points_at"].startswith("string")
    assert "".join(each["text"] for each in message["rows"]) == "the password is swordfish"


def test_dump_names_vtables(start):
    target = start("classes.cpp")
    widget = row(target.ask("blocks", "--by", "type"), type="app::Widget")["example"]
    assert target.ask("dump", widget)["rows"][0]["points_at"] == "vtable of app::Widget"
    assert target.ask("who", "app::widgets")["holds"]["blocks"] == 301


def test_contents_stay_out_of_every_other_command(ranks):
    commands = ["why", "maps", "heap", "blocks --list --size ..100", "owners g_message", "leaks"]
    assert "swordfish" not in repr(ranks.ask_all(*commands))
    assert "swordfish" in ranks.text("who", f"{ranks.facts['message']:x}")


@pytest.mark.parametrize("arguments, status, message", [
    (("who", "0x10"), 1, "not mapped"),
    (("who", "ffffffffffffffff"), 1, "not mapped"),
    (("who", "0x10000000000000000"), 1, "neither"),
    (("dump", "no_such_global"), 1, "neither the name of a global nor an address"),
    (("dump", "g_list", "1T"), 2, "at most 16.0 MiB"),
    (("dump", "g_list", "lots"), 2, "not a size"),
])
def test_bad_addresses(ranks, arguments, status, message):
    done = ranks.run(*arguments)
    assert done.returncode == status and message in done.stderr


def test_a_stale_link_of_mallocs_holds_nothing(start):
    target = start("holders.c", "stale-link")
    words = target.ask("dump", target.ask("dump", "g_message")["rows"][0]["value"], 32)["rows"]
    assert any("in 1,000-byte block" in (each["points_at"] or "") for each in words)
    assert target.ask("leaks")["total"]["blocks"] == 1000


def test_pointers_to_a_blocks_last_word_or_end_hold_it(start):
    owners, leaks = start("holders.c", "hooks").ask_all("owners", "leaks")
    assert leaks["total"]["blocks"] == 0
    assert row(owners, owner="holders!g_table")["blocks"] == 501


def test_what_a_fork_leaves_behind_is_not_lost(start):
    child = Subject(start("holders.c", "forked").facts["pid"])
    owners, why = child.ask_all("owners", "why")
    assert row(owners, owner="stacks of the parent's threads")["blocks"] >= 300
    assert "lost" not in [each["verdict"] for each in why["rows"]]


# SQLite's row numbers pass for pointers into python3's low heap, but not into a thread's arena.
UNTIDY = """
import ctypes, random, sqlite3, sys, threading
random.seed(1)
kept = [{key: bytearray(random.randrange(600, 3000)) for key in range(30)} for _ in range(2000)]
base = sqlite3.connect(":memory:")
base.execute("create table t as with recursive c(x) as (select 1 union all select x + 1 from c "
             "where x < 50000) select x, zeroblob(300) from c")
def lose():
    for _ in range(100):
        ctypes.CDLL(None).calloc(1, 77777)
lose()
thread = threading.Thread(target=lose)
thread.start()
thread.join()
print("ready", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("command", [("bigheap.c", 300000, 4), (sys.executable, "-c", UNTIDY)],
                         ids=["bigheap", "python"])
def test_leaks_are_the_same_on_several_cores_as_on_one(start, command):
    """By itself, `leaks` shares the search among the cores. After `owners`, it uses that one's."""
    shared, owners, ordered = start(*command).settle().ask_all("leaks", "owners", "leaks")
    assert shared == ordered and shared["total"]["blocks"] >= 90
    assert owners["total"]["blocks"] + owners["total"].get("objects", 0) > 60000


@pytest.mark.parametrize("program", [
    ("bigheap.c", 200000, 4), ("vast.c", "shuffled", 400000), ("vast.c", "tree", 100000)])
def test_summaries_change_no_answer(start, tmp_path, program):
    """Without memory to spare, the search reads each block itself."""
    saved = start(*program).save(tmp_path / "saved", "--max-pause", "none")
    commands = "owners", "owners 1 --top 0", "leaks"
    assert saved.ask_all(*commands) == saved.ask_all(*commands, flags=["--max-memory", "0"])
    assert saved.ask("leaks") == saved.ask("leaks", "--max-memory", "0")
