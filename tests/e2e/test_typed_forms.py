"""Every way to build, pack and deliver DWARF gives the same paths."""
import random
import re
import shutil
import subprocess

import pytest

from tests.e2e.test_typed import C_FIELDS, CXX_FIELDS, paths_of
from tests.harness import MIB, TARGETS, Target, build, debuginfod, row

LONG = pytest.mark.long
EXPECTED = {
    "typed.c": {"g_server": C_FIELDS, "cache, a local of main": {"cache.entries[*]": "record.line"},
                "spares": {"spares[*]": "record.line"}},
    "typed.cpp": {"g_store": CXX_FIELDS,
                  "server, a local of main": {"server.log_": None},
                  "spares": {"spares[*]": "Blob.bytes"}}}
# Only the first of these is in the short run.
BUILDS = [pytest.param(source, compiler, marks=[] if compiler == "gcc" else LONG)
          for source, compiler in (("typed.c", "gcc"), ("typed.c", "clang"), ("typed.cpp", "g++"),
                                   ("typed.cpp", "clang++"))]
each_build = pytest.mark.parametrize("source, compiler", BUILDS)


def shell(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def plain(source, compiler, *flags):
    standard = ["-std=c++17"] if source.endswith(".cpp") else []
    return build(source, *standard, "-g", *flags, compiler=compiler)


def check(subject, source, *flags, **options):
    owners = [each["owner"] for each in subject.ask("owners", *flags, **options)["rows"]]
    for variable, fields in EXPECTED[source].items():
        owner, = [each for each in owners if variable in each]
        paths = paths_of(subject.ask("owners", owner, *flags, **options))
        assert set(paths) >= {(field, *inner.split(" > ")) if inner else (field,)
                              for field, inner in fields.items()}
        assert all(paths[field, inner] >= 2 for field, inner in fields.items() if inner)


@each_build
@pytest.mark.parametrize("flags", [
    "-gdwarf-4", "-gsplit-dwarf -gdwarf-4", "-gsplit-dwarf -gdwarf-5", "-flto", "-no-pie -fno-pie",
    "-fdebug-types-section -gdwarf-4", "-fdebug-types-section -gdwarf-5"])
def test_the_options_of_a_compiler(start, tmp_path, source, compiler, flags):
    """A .dwo file is named after the object file, so this compiles and links apart."""
    command = [compiler, "-O2", "-g", "-w", *flags.split()]
    command += ["-std=c++17"] * source.endswith(".cpp")
    shell(*command, "-c", TARGETS / source, "-o", "typed.o", cwd=tmp_path)
    shell(*command, *["-fuse-ld=lld"] * ("clang" in compiler), "typed.o", "-o", "typed",
          cwd=tmp_path)
    check(start(tmp_path / "typed").settle(), source)


def test_code_in_the_page_of_the_header(start):
    """lld maps the first page of a small program's file twice."""
    check(start(plain("typed.c", "clang", "-fuse-ld=lld")).settle(), "typed.c")


@each_build
@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_sections(start, tmp_path, source, compiler, method):
    shell("objcopy", f"--compress-debug-sections={method}", plain(source, compiler),
          tmp_path / "typed")
    check(start(tmp_path / "typed").settle(), source)


def move_debug_file(program, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shell("objcopy", "--only-keep-debug", "--compress-debug-sections", program, destination)


def build_id(path):
    return re.search(r"Build ID: (\w+)", shell("readelf", "-n", path))[1]


@each_build
@pytest.mark.parametrize("strip", ["--strip-all", "--strip-debug"])
def test_a_separate_debug_file(start, tmp_path, source, compiler, strip):
    program = plain(source, compiler)
    move_debug_file(program, tmp_path / "typed.dbg")
    shell("objcopy", strip, f"--add-gnu-debuglink={tmp_path}/typed.dbg", program,
          tmp_path / "typed")
    check(start(tmp_path / "typed").settle(), source)


@each_build
def test_dwz_and_debuginfod(start, tmp_path, source, compiler):
    # dwz does not know all of clang's DWARF 5.
    built = plain(source, compiler, *["-gdwarf-4"] * ("clang" in compiler))
    program, other = (shutil.copy(built, tmp_path / name) for name in ("typed", "other"))
    shell("dwz", "-m", tmp_path / "shared", "-M", "/nowhere/shared", program, other)
    served = tmp_path / "served" / "buildid"
    move_debug_file(program, served / build_id(program) / "debuginfo")
    shared = served / build_id(tmp_path / "shared") / "debuginfo"
    shared.parent.mkdir()
    shell("objcopy", "--compress-debug-sections", tmp_path / "shared", shared)
    shell("strip", program)
    with debuginfod(tmp_path) as env:
        check(start(program).settle(), source, env=env)


@each_build
def test_a_shared_library(start, tmp_path, source, compiler):
    """The library has all of the code, `main` included, and the program has no DWARF."""
    library = plain(source, compiler, "-shared", "-fPIC")
    shell("gcc", library, "-o", tmp_path / "launcher")
    check(start(tmp_path / "launcher").settle(), source)


@each_build
def test_a_core_of_the_kernel(dumping, source, compiler):
    check(dumping(plain(source, compiler)).settle().crash(), source)


def test_large_dwarf_keeps_to_the_budget(start, tmp_path):
    """Zeros after the last unit stand for more DWARF."""
    program, info = plain("typed.c", "gcc"), tmp_path / "info"
    shell("objcopy", f"--dump-section=.debug_info={info}", program, tmp_path / "typed")
    with open(info, "r+b") as file:
        file.truncate(64 * MIB)
    shell("objcopy", f"--update-section=.debug_info={info}", tmp_path / "typed")
    shell("objcopy", "--compress-debug-sections", tmp_path / "typed")
    target = start(tmp_path / "typed").settle()
    check(target, "typed.c", "--max-memory", "50M", "--max-pause", "none")
    why = target.ask("why", "--max-memory", "1M", "--max-pause", "none")
    assert "debug information of typed needs more memory" in " ".join(why["warnings"])
    assert round(row(why, owner="a local of main")["bytes"] / MIB) == 3


@pytest.mark.parametrize("source, compiler, rounds", [
    ("typed.c", "gcc", 8), pytest.param("typed.c", "clang", 60, marks=LONG),
    pytest.param("typed.cpp", "g++", 60, marks=LONG)])
def test_damaged_dwarf_changes_no_total(tmp_path, source, compiler, rounds):
    """The debug file is damaged anew for each look at one core."""
    program, debug_file = tmp_path / "typed", tmp_path / "debug" / "typed.debug"
    debug_file.parent.mkdir()
    whole = plain(source, compiler)
    shell("strip", whole, "-o", program)
    sections = {name: (int(start, 16), int(size, 16)) for name, start, size in re.findall(
        r"\.debug_(\w+) +PROGBITS +\w+ (\w+) (\w+)", shell("readelf", "-SW", whole))}
    with Target(program) as target:
        core = target.settle().gcore(tmp_path)
    total = core.ask("owners")["total"]["bytes"]
    for seed in range(rounds):
        generator, image = random.Random(seed), bytearray(whole.read_bytes())
        start, size = sections["info" if seed % 4 else generator.choice(sorted(sections))]
        for _ in range(1 + size // generator.choice([100, 1000, 10000])):
            image[start + generator.randrange(size)] = generator.randrange(256)
        debug_file.write_bytes(image)
        owners, *_ = core.ask_all("owners", "why", "blocks --by type", "leaks", "threads",
                                  flags=["--debug-dir", debug_file.parent])
        assert owners["total"]["bytes"] == total, seed
    core.name.unlink()
