"""Native code keeps objects, and objects keep native memory."""
import pytest

from tests.harness import MIB, build, row
from tests.node.checks import WHOLE
from tests.node.versions import start_script


def test_handles_and_guesses(node):
    with start_script(node, "addon_user.js", build("node_addon.c", "-shared", "-fPIC")) as target:
        why, leaks = target.settle().ask_all("why --top 0", "leaks", flags=WHOLE)
    kept = row(why, owner="native references to Callback objects")
    assert "Callback.state" in kept["path"] and "napi_create_reference" in kept["advice"]
    wrapped = row(why, owner="images in addon_user.js")
    assert wrapped["kind"] == "malloc-used" and "1,000 elements (Image)" in wrapped["path"]
    # The stack also has words that lead to the others, and gets only what nothing else holds.
    guessed = row(why, owner="words in native stack frames (guessed)")
    assert guessed["verdict"] == "unexplained" and "may be garbage" in guessed["advice"]
    stashed = row(why, owner="stashes in addon_user.js")
    # The addon has their addresses too, but V8 is sure that the buffers own their bytes.
    assert not why["warnings"] and "also points" not in stashed["detail"]
    for each in kept, wrapped, stashed, guessed, leaks["total"]:
        assert each["bytes"] == pytest.approx(16 * MIB, rel=0.05)
