"""The objects and the ledger of Node.js, against V8's own counts."""
import re
import shutil
import subprocess

import pytest

from tests.harness import MIB, row
from tests.heap_checks import check_findings_add_up
from tests.node.checks import WHOLE, check_healthy, count_in_heap_snapshot, counts_of
from tests.node.versions import SCRIPTS, find, start_script

COUNTS = {"Old": 20000, "Young": 3000, "Legacy": 700, "Value": 500, "Link": 900}
# With this much room, nothing is collected before the test looks.
ROOMY = "--min-semi-space-size=32", "--max-semi-space-size=32"


def test_counts_agree_with_a_heap_snapshot(node, tmp_path):
    with start_script(node, "census.js", flags=ROOMY) as target:
        objects, why, leaks, holders = target.ask_all(
            "objects --top 0", "why --top 0", "leaks", "objects --type Young", flags=WHOLE)
        truth = count_in_heap_snapshot(target, tmp_path / "heap")
    counts = counts_of(objects)
    assert counts["WeakRef"] >= 300 and not {"Dead", "Watched", "Orphan"} & counts.keys()
    for name, count in COUNTS.items():
        assert counts[name] == count
        # V8 counts a prototype under the name of its class, or of its base class.
        assert counts[name] == pytest.approx(truth[name], abs=3)
    assert counts["Array"] == pytest.approx(truth["Array"], rel=0.1, abs=30)
    assert holders["rows"][0]["owner"] == "youngs in census.js"

    total = objects["total"]
    assert total["bytes"] + total["garbage_bytes"] == pytest.approx(target.facts["used"], abs=MIB)
    assert 7000 * 800 < total["garbage_bytes"] < 7000 * 800 + 3 * MIB
    dead = row(why, owner="dead Buffers and ArrayBuffers")
    assert dead["verdict"] == "awaiting-gc" and 12 * MIB < dead["bytes"] < 13 * MIB
    check_healthy({**why, "rows": [{**each, "needs_action": False} for each in why["rows"]]}, leaks)


def owners_of(subject):
    why, objects = subject.ask_all("why --top 0", "objects --top 0", flags=WHOLE)
    check_findings_add_up(why)
    return [each["path"] for each in why["rows"] if each["verdict"] == "held" and
            each["bytes"] > 8 * MIB and each["kind"] != "file" and
            each["owner"] != "Node.js itself"], counts_of(objects)["AdminSession"]


@pytest.mark.long
def test_saved_snapshot(node, tmp_path):
    with start_script(node, "leaks.js", "map", "buffers") as target:
        saved = target.save(tmp_path / "saved", *WHOLE)
        live = owners_of(target)
        quick = target.ask("watch", "--count", "1")
    assert len(live[0]) == 2 and live == owners_of(saved)
    assert quick["ledger"]["js-heap"] == pytest.approx(saved.ask("why")["ledger"]["js-heap"],
                                                       rel=0.1)


@pytest.mark.long
@pytest.mark.parametrize("maker", ["kernel", "gcore"])
def test_core(node, dumping, tmp_path, maker):
    target = dumping(node, "--expose-gc", SCRIPTS / "leaks.js", "map", "buffers")
    live = owners_of(target)
    core = target.crash() if maker == "kernel" else target.gcore(tmp_path)
    assert sorted(live[0]) == sorted(owners_of(core)[0])
    assert core.ask("leaks")["total"]["bytes"] < 16 * 1024


def test_who(node):
    with start_script(node, "-", flags=["--allow-natives-syntax", "-e", """
            class Invoice { constructor() { this.title = "a title"; } }
            const invoices = new Map([[1, new Invoice()]]);
            gc();
            console.log("ready");
            process.stdin.on("data", () => { %DebugPrint(invoices.get(1)); console.log("end"); });
            """]) as target:
        target.process.stdin.write(b"\n")
        printed = " ".join(iter(target.read_line, "end"))
        address = int(re.search("0x[0-9a-f]+", printed)[0], 16)
        text = target.text("-e", f"who {address:#x}", "-e", f"dump {address - 1:#x}")
    assert "invoices in [eval]" in text and "Invoice.title" in text and '"a title"' in text


def test_healthy(node, start):
    target = start(node, "-e", """
        const [crypto, fs, http, zlib] = ["crypto", "fs", "http", "zlib"].map(require);
        const server = http.createServer((request, response) => {
          const digest = crypto.createHash("sha256").update(request.url).digest("hex");
          fs.createReadStream("/etc/passwd").pipe(zlib.createGzip()).pipe(response);
          response.setHeader("ETag", digest + new Intl.NumberFormat().format(1));
        }).listen(0, "127.0.0.1", async () => {
          for (let i = 0; i < 40; i++)
            await (await fetch(`http://127.0.0.1:${server.address().port}/${i}`)).text();
          console.log("ready");
        });""", stderr=subprocess.DEVNULL)
    # While V8 compiles the WebAssembly of `fetch`, its threads hold some memory.
    check_healthy(*target.settle().ask_all("why --top 0", "leaks", flags=WHOLE))


@pytest.mark.long
def test_stripped_in_a_mount_namespace(root, start, tmp_path):
    subprocess.run(["strip", shutil.which("node"), "-o", tmp_path / "runtime"], check=True)
    target = start("unshare", "--mount", "sh", "-c", f"""
        mount -t tmpfs none /mnt && mv {tmp_path}/runtime /mnt &&
        exec /mnt/runtime --expose-gc {SCRIPTS}/leaks.js map""")
    assert target.ask("why", *WHOLE)["rows"][0]["owner"] == "sessions in leaks.js"


def check_unexplained(target, reason):
    why = target.ask("why", *WHOLE)
    heap = row(why, kind="js-heap")
    assert heap["verdict"] == "unexplained" and heap["bytes"] > 16 * MIB
    assert reason in " ".join(why["warnings"])
    assert target.run("leaks", "--fail-over", "4M", *WHOLE).returncode != 0


@pytest.mark.long
@pytest.mark.parametrize("version", ["16", "26"])
def test_unknown_version(start, version):
    target = start(find(version), "--expose-gc", SCRIPTS / "leaks.js", "map")
    check_unexplained(target, "whymem knows only Node.js 18")


@pytest.mark.long
def test_damage(node):
    """The headers of some objects are overwritten, in a process that no longer runs."""
    with start_script(node, "frames.js") as target:
        pages = [each for each in target.settle().ask("maps", "--top", "0")["rows"]
                 if each["label"] == "JavaScript heap, old space" and each["size_bytes"] > MIB / 8]
        with open(f"/proc/{target.pid}/mem", "wb", buffering=0) as memory:
            for page in pages:
                memory.seek(int(page["start"], 16) + 32 * 1024)
                memory.write(bytes(2048))
        check_unexplained(target, "could not be followed")
