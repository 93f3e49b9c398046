"""A core of Debian's Node.js for arm64."""
import dataclasses
from pathlib import Path

import pytest

from tests.arm64 import cross
from tests.arm64.cores import make_cores, take
from tests.arm64.jvms import SlowTarget
from tests.harness import row
from tests.node.test_frames import CALLS
from tests.node.versions import SCRIPTS

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("arm64 cores")]


@dataclasses.dataclass
class NodeRun:
    """Like cores.Run. The script's text is a field, so that a change makes a new core."""
    script: Path
    text: str
    arguments: tuple

    @property
    def root(self):
        return cross.sysroot("nodejs")

    @property
    def program(self):
        return self.root / "usr/bin/node"

    def dump(self, guest, folder):
        guest.put({f"/tmp/{self.script.name}": self.script})
        target = SlowTarget(guest, "--allow-natives-syntax", f"/tmp/{self.script.name}",
                            *self.arguments, prefix=["/usr/bin/node"]).settle()
        guest.run(f"kill -ABRT {target.pid}; wait {target.pid}")
        take(guest, f"core.{target.pid}", folder / "core")
        return {"pid": target.pid}


def test_first_finding_and_frames():
    script = SCRIPTS / "frames.js"
    cores = make_cores({tier: NodeRun(script, script.read_text(), (tier,))
                        for tier in ("interpreted", "optimised")}, packages=("nodejs",))
    for tier, core in cores.items():
        why, leaks, threads = core.ask_all("why", "leaks", "threads")
        first = why["rows"][0]
        assert first["path"] == ["backlog in frames.js", "1,500 elements (Array)"]
        assert first["bytes"] == pytest.approx(1500 * 16384, rel=0.02)
        assert why["rows"][1]["owner"].startswith("local variables of run")
        assert leaks["total"]["bytes"] < 16 * 1024 and not why["warnings"]
        own = [each for each in row(threads, tid=core.facts["pid"])["frames"]
               if each["file"] == "/tmp/frames.js"]
        assert [(each["function"], each["line"]) for each in own[:4]] == CALLS
        assert own[0]["inlined"] == (tier == "optimised")
