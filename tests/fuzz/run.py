"""`make fuzz`: makes seeds from real processes, and runs both fuzzers side by side.

The heaps of the allocators and runtimes take turns, and share the heap fuzzer's time.
"""
import base64
import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.core_forms import Core
from tests.go.checks import LEAKS
from tests.go.programs import STRIPPED, build_go
from tests.harness import TARGETS, Target, build

STATIC = "-static", "-s"
BIGHEAP = "bigheap.c", "600", "2"
# The program with its arguments, the compiler, its options, and the environment.
HEAPS = {
    "glibc": (BIGHEAP, "gcc", STATIC, {}),
    "jemalloc": (BIGHEAP, "gcc", ("-s", "-l:libjemalloc_pic.a", "-lm"), {}),
    "tcmalloc": (("census.c", "vectors"), "gcc",
                 (*STATIC, "-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"), {}),
    "mimalloc": (BIGHEAP, "gcc", ("-s",),
                 {"LD_PRELOAD": "libmimalloc.so.2", "MIMALLOC_ALLOW_THP": "0",
                  "MIMALLOC_ARENA_RESERVE": "128MiB"}),
    "musl": (BIGHEAP, "musl-gcc", STATIC, {}),
}


def make_core_seeds(folder, cores):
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


def make_go_seed(folder):
    with Target(build_go("leaks", STRIPPED), *LEAKS,
                env={"SESSIONS": "20", "SAMPLE_BYTES": "4096"}) as target:
        saved = target.settle().save(folder / "go.core", "--max-pause", "none")
    assert saved.ask("objects", "--sysroot", "/proc/self/fdinfo")["total"]["objects"] > 1000
    return saved.name


def make_heap_seed(folder, allocator):
    (source, *arguments), compiler, flags, env = HEAPS[allocator]
    with Target(build(source, *flags, compiler=compiler), *arguments, env=env) as target:
        saved = target.settle().save(folder / f"{allocator}.core")
    # The fuzzer opens it with none of its files.
    heap = saved.ask("heap", "--sysroot", "/proc/self/fdinfo")
    assert heap["allocator"] == allocator and heap["total"]["blocks"] > 100, heap
    return saved.name


def make_python_seed(folder):
    with Target("/usr/bin/python3", "-I", "-S", TARGETS / "python/varied.py") as target:
        saved = target.settle().save(folder / "python.core")
    assert saved.ask("objects", "--sysroot", "/proc/self/fdinfo")["total"]["objects"] > 10000
    return saved.name


def make_node_seed(folder):
    with Target("node", TARGETS / "node/varied.js") as target:
        saved = target.settle().save(folder / "node.core", "--max-pause", "none")
    assert saved.ask("objects", "--sysroot", "/proc/self/fdinfo")["total"]["objects"] > 10000
    return saved.name


def share(option, heaps):
    """One heap's part of a limit. The average run takes three times as long as one on glibc."""
    name, _, value = option.partition("=")
    parts = {"-max_total_time": heaps, "-runs": 3 * heaps}.get(name)
    return f"{name}={math.ceil(int(value) / parts)}" if parts and int(value) > 0 else option


def fuzz(folder, fuzzer, name, *options, seed=""):
    """Returns whether it has found a fault."""
    corpus, log = folder / "work" / name, folder / f"{name}.log"
    corpus.mkdir(exist_ok=True)
    with open(log, "w") as file:
        has_failed = subprocess.run(
            [folder / f"tests/fuzz/fuzz_{fuzzer}", corpus, "-timeout=20", "-len_control=0",
             f"-artifact_prefix={folder}/{name}-", *options],
            env={**os.environ, "FUZZ_CORE": str(seed)}, stderr=file).returncode != 0
    lines = log.read_text().splitlines()[-40 if has_failed else -1:]
    print("\n  ".join([f"{name}:", *lines]), flush=True)
    return has_failed


def main(folder, *options):
    folder = Path(folder).resolve()
    work = folder / "work"
    shutil.rmtree(work, ignore_errors=True)
    (work / "core").mkdir(parents=True)
    make_core_seeds(work, work / "core")
    seeds = {allocator: make_heap_seed(work, allocator) for allocator in HEAPS}
    seeds["go"] = make_go_seed(work)
    seeds["python"] = make_python_seed(work)
    seeds["node"] = make_node_seed(work)
    shares = [share(option, len(seeds)) for option in options]
    with ThreadPoolExecutor() as pool:
        cores = pool.submit(fuzz, folder, "core", "core", f"-max_len={2 << 20}", *options)
        heaps = [fuzz(folder, "heap", name, "-max_len=260", *shares, seed=seed)
                 for name, seed in seeds.items()]
    return any([cores.result(), *heaps])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
