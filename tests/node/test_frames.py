"""JavaScript frames have their names, files and lines without a perf map."""
import pytest

from tests.harness import MIB, row
from tests.node.checks import WHOLE
from tests.node.versions import SCRIPTS, start_script

SOURCE = (SCRIPTS / "frames.js").read_text().splitlines()
CALLS = [(function, 1 + next(i for i, line in enumerate(SOURCE) if call in line))
         for function, call in [("leaf", "Atomics.wait"), ("branch", "= leaf("),
                                ("trunk", "= branch("), ("run", "trunk(0)")]]
TIERS = {"interpreted": ["--no-sparkplug"], "baseline": ["--always-sparkplug"],
         "optimised": ["--allow-natives-syntax"]}


@pytest.mark.parametrize("tier", [
    pytest.param(tier, marks=[pytest.mark.long] * (tier == "baseline")) for tier in TIERS])
def test_frames(node, tier, tmp_path):
    with start_script(node, "frames.js", tier, flags=TIERS[tier]) as target:
        threads = target.settle().ask("threads")
        if tier == "optimised":
            saved, why = target.save(tmp_path / "saved", *WHOLE).ask_all("threads", "why")
            assert row(saved, tid=target.pid)["frames"] == row(threads, tid=target.pid)["frames"]
            local = why["rows"][1]
            assert local["owner"].startswith("local variables of run") and local["bytes"] > 15 * MIB
    thread = row(threads, tid=target.pid)
    own = [each for each in thread["frames"] if each["file"] == str(SCRIPTS / "frames.js")]
    assert [(each["function"], each["line"]) for each in own[:4]] == CALLS
    assert all(each["kind"] == "javascript" for each in own)
    assert own[0]["interpreted"] == (tier == "interpreted")
    assert own[0]["inlined"] == (tier == "optimised")
    assert thread["complete"] and not threads["warnings"]
