"""`make fuzz`: makes seeds from real processes, and runs both fuzzers side by side."""
import base64
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.core_forms import Core
from tests.harness import Target, build


def make_seeds(folder, cores):
    """None loads this machine's libc, whose debug file would take most of each run."""
    with Target(build("mmap_leak.c", "-static", "-s")) as target:
        shutil.move(target.gcore(folder).name, cores / "gcore")
        target.save(cores / "saved-static")
    with Target(build("stacks.c", "-s", compiler="musl-gcc"), "handler") as target:
        target.save(cores / "saved", "--max-pause", "none")
    with Target(build("lost_blocks.c", "-s", compiler="musl-gcc")) as target:
        Path(f"/proc/{target.pid}/coredump_filter").write_text("0x3")
        Core(target.gcore(folder)).without_file_list().write(cores / "unlisted")
    for tool in "zstd", "gzip", "xz", "lz4", "bzip2":
        (cores / tool).write_bytes(subprocess.check_output([tool, "-c", cores / "gcore"]))
    (cores / "apport").write_bytes(b"ProblemType: Crash\nCoreDump: base64\n " +
                                   base64.b64encode((cores / "gzip").read_bytes()) + b"\n")
    with Target(build("bigheap.c", "-static", "-s"), "600", "2") as target:
        return target.settle().save(folder / "heap.core").name


def main(folder, *options):
    folder = Path(folder).resolve()
    shutil.rmtree(folder / "work", ignore_errors=True)
    corpora = {name: folder / "work" / name for name in ("core", "heap")}
    for corpus in corpora.values():
        corpus.mkdir(parents=True)
    env = {**os.environ, "FUZZ_CORE": str(make_seeds(folder / "work", corpora["core"]))}
    fuzzers = {}
    for name, corpus in corpora.items():
        with open(folder / f"{name}.log", "w") as log:
            fuzzers[name] = subprocess.Popen(
                [folder / f"tests/fuzz/fuzz_{name}", corpus, "-timeout=20", "-len_control=0",
                 f"-max_len={2 << 20 if name == 'core' else 260}",
                 f"-artifact_prefix={folder}/{name}-", *options], env=env, stderr=log)
    for name, fuzzer in fuzzers.items():
        shown = 40 if fuzzer.wait() else 1
        lines = (folder / f"{name}.log").read_text().splitlines()
        print(f"fuzz_{name}:", *lines[-shown:], sep="\n  ")
    return max(fuzzer.returncode != 0 for fuzzer in fuzzers.values())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
