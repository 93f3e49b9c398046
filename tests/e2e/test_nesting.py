"""Random nested structures among decoys. The reported path must be the one that was built."""
import pytest

from tests.compilers import build_cxx, build_rust
from tests.harness import BUILT, exclusively
from tests.nesting import cxx, rust
from tests.nesting.model import BUFFER, make_structures

LANGUAGES = {"libstdc++": (cxx, "cpp", build_cxx), "libc++": (cxx, "cpp", build_cxx),
             "rustc": (rust, "rs", build_rust), "/usr/bin/rustc": (rust, "rs", build_rust)}
CASES = [("libstdc++", 0, 6), ("rustc", 0, 6),
         *(pytest.param(tool, 2 * index + seed, 24, marks=pytest.mark.long)
           for index, tool in enumerate(LANGUAGES) for seed in (1, 2))]


@pytest.mark.parametrize("tool, seed, count", CASES)
def test_the_path_is_the_one_that_was_built(start, tool, seed, count):
    language, suffix, compile_with = LANGUAGES[tool]
    structures = make_structures(seed, count, language.wrappers_of(tool), language.PADDING)
    source, text = BUILT / "nesting" / f"nesting{seed}.{suffix}", language.write_program(structures)
    with exclusively(source.parent):
        if not source.exists() or source.read_text() != text:
            source.write_text(text)
    why = start(compile_with(source, tool)).settle().ask("why", "--max-pause", "none")
    wrong = []
    for each in structures:
        found = [(finding["path"][1:], finding["allocated_bytes"] >= each.buffers * BUFFER)
                 for finding in why["rows"] if finding["variable"] == each.variable]
        path = each.path(language.is_wrapped(each))
        if found != [(path, True)]:
            types = [level.type_around(inner) for level, inner in each.links()]
            wrong.append(f"{types}: wanted {path}, found {found}")
    assert not wrong, "\n".join([str(source), *wrong])
