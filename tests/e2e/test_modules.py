"""Where names come from, and that a wrong one never does."""
import os
import re
import shutil
import subprocess

import pytest

from tests.harness import build, debuginfod, functions, row

NAMED = ["wait_here", "plugin_hidden", "plugin_enter", "calling_main"]
UNNAMED = ["wait_here", None, "plugin_enter", "calling_main"]


def shell(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def plugin(*flags):
    return build("plugin.c", "-g", "-shared", "-fPIC", *flags)


def other_plugin():
    return plugin("-DHIDDEN_NAME=impostor_here")


class Split:
    """A stripped library, and its debug file in a place of its own."""

    def __init__(self, folder, *flags):
        self.library, self.debug = folder / "libplugin.so", folder / "apart" / "libplugin.debug"
        self.debug.parent.mkdir()
        shell("objcopy", "--only-keep-debug", plugin(*flags), self.debug)
        shell("strip", "-o", self.library, plugin(*flags))
        found = re.search(r"Build ID: (\w+)", shell("readelf", "-n", self.library))
        self.build_id = found and found[1]

    def link(self):
        shell("objcopy", f"--add-gnu-debuglink={self.debug}", self.library)

    def place(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.debug, path)

    def by_build_id(self, folder):
        return folder / ".build-id" / self.build_id[:2] / f"{self.build_id[2:]}.debug"


def look(target, *arguments, **options):
    """The names around the library's frames, its row of `modules`, and the thread."""
    thread = row(target.settle().ask("threads", *arguments, **options), name="subject")
    module = row(target.ask("modules", *arguments, **options), name="libplugin.so")
    names = functions(thread)
    return names[names.index("wait_here"):][:4], module, thread


def test_a_stripped_function_has_no_name(start, tmp_path):
    split = Split(tmp_path)
    target = start("stacks.c", "plugin", split.library)
    names, module, _ = look(target)
    assert names == UNNAMED and "libplugin.so+0x" in target.text("threads")
    assert (module["symbols"], module["build_id"]) == ("dynsym", split.build_id)
    assert "--debug-dir" in module["advice"]


def test_by_build_id(start, tmp_path):
    split = Split(tmp_path)
    split.place(split.by_build_id(tmp_path / "debug"))
    target = start("stacks.c", "plugin", split.library)
    names, module, thread = look(target, "--debug-dir", tmp_path / "debug")
    assert names == NAMED and (module["symbols"], module["has_lines"]) == ("debug file", True)
    assert any((frame["file"] or "").endswith("plugin.c") for frame in thread["frames"])


@pytest.mark.parametrize("folder", [".", ".debug"])
@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=" ".join)
def test_by_debuglink(start, tmp_path, folder, flags):
    split = Split(tmp_path, *flags)
    split.link()
    split.place(tmp_path / folder / split.debug.name)
    assert look(start("stacks.c", "plugin", split.library))[0] == NAMED


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=" ".join)
def test_the_debug_file_of_another_build_is_refused(start, tmp_path, flags):
    split = Split(tmp_path, *flags)
    split.link()
    shell("objcopy", "--only-keep-debug", other_plugin(), tmp_path / split.debug.name)
    names, module, _ = look(start("stacks.c", "plugin", split.library))
    assert names == UNNAMED and "another build" in module["advice"]


def test_a_debuglink_to_a_fifo_does_not_hang(start, tmp_path):
    split = Split(tmp_path)
    split.link()
    os.mkfifo(tmp_path / split.debug.name)
    assert look(start("stacks.c", "plugin", split.library))[0] == UNNAMED


def test_minidebuginfo(start, tmp_path):
    split = Split(tmp_path)
    shell("objcopy", "-S", "--keep-symbol=plugin_hidden", split.debug)
    shell("xz", split.debug)
    shell("objcopy", "--add-section", f".gnu_debugdata={split.debug}.xz", split.library)
    names, module, _ = look(start("stacks.c", "plugin", split.library))
    assert names == NAMED and module["symbols"] == "minidebuginfo"


def test_debuginfod(start, tmp_path):
    split = Split(tmp_path)
    split.place(tmp_path / "served" / "buildid" / split.build_id / "debuginfo")
    with debuginfod(tmp_path) as env:
        names, module, _ = look(start("stacks.c", "plugin", split.library), env=env)
    assert names == NAMED and module["symbols"] == "debuginfod"


@pytest.mark.parametrize("replaced", [False, True])
def test_a_deleted_or_replaced_library(start, tmp_path, root, replaced):
    library = shutil.copy(plugin(), tmp_path / "libplugin.so")
    target = start("stacks.c", "plugin", library)
    library.unlink()
    if replaced:
        shutil.copy(other_plugin(), library)
    names, module, thread = look(target)
    assert names == NAMED and thread["complete"] and module["deleted"]


def test_a_replaced_library_without_privilege(start, nobody):
    program = nobody.copy(build("stacks.c"))
    library = shutil.copy(plugin(), nobody.folder / "libplugin.so")
    target = start(program, "plugin", library, **nobody.user).settle()
    program.unlink()
    library.unlink()
    shutil.copy(other_plugin(), library)
    before = target.rollup()
    names, module, thread = look(target, **nobody.whymem)
    assert names == UNNAMED and thread["complete"] and "as root" in module["advice"]
    assert target.rollup() <= before
    _, _, thread = look(target, "--swapped", **nobody.whymem)
    assert thread["complete"] and not any(frame["inferred"] for frame in thread["frames"])


def share_with_dwz(folder, *flags):
    """Gives a program, and the file that has the names which it shares with a copy of itself."""
    folder.mkdir()
    program, copy = (shutil.copy(build("stacks.c", "-g", *flags), folder / name) for name in "ab")
    shell("dwz", "-m", folder / "shared", "-M", folder.parent / ".dwz" / "app.debug", program, copy)
    return program, folder / "shared"


@pytest.mark.parametrize("place, name", [
    (".dwz/app.debug", "inlined_step"), ("debug/.dwz/app.debug", "inlined_step"),
    ("served/buildid/{}/debuginfo", "inlined_step"), ("nowhere", None), ("another build", None)])
def test_the_file_that_dwz_shares(start, tmp_path, place, name):
    program, shared = share_with_dwz(tmp_path / "built")
    if place == "another build":
        place = ".dwz/app.debug"
        _, shared = share_with_dwz(tmp_path / "other", "-Dinlined_step=impostor_one")
    path = tmp_path / place.format(re.search(r"Build ID: (\w+)", shell("readelf", "-n", shared))[1])
    for folder in path.parent, tmp_path / "debug":
        folder.mkdir(parents=True, exist_ok=True)
    shutil.move(shared, path)
    with debuginfod(tmp_path) as env:
        threads = start(program, "workers", 1).settle().ask(
            "threads", "--debug-dir", tmp_path / "debug", env=env)
    names = functions(row(threads, name="worker-0"))
    assert names[names.index("wait_here"):][:3] == ["wait_here", name, "middle_step"]


def test_a_small_library_from_lld(start, tmp_path):
    library = shutil.copy(plugin("-fuse-ld=lld"), tmp_path / "libplugin.so")
    assert look(start("stacks.c", "plugin", library))[0] == NAMED


def test_a_library_whose_header_is_wiped(start, tmp_path):
    library = shutil.copy(plugin(), tmp_path / "libplugin.so")
    names, _, thread = look(start("stacks.c", "headerless", library))
    assert names == NAMED and not any(frame["inferred"] for frame in thread["frames"])


def test_chroot_after_loading(start, tmp_path, root):
    library = shutil.copy(plugin(), tmp_path / "libplugin.so")
    assert look(start("stacks.c", "chroot", library))[0] == NAMED


def test_debug_files_in_another_mount_namespace(start, tmp_path, root):
    split = Split(tmp_path)
    split.link()
    inside = tmp_path / "inside"
    inside.mkdir()
    script = (f"mount -t tmpfs none {inside} && cp {split.library} {split.debug} {inside} && "
              f"exec {build('stacks.c')} plugin {inside}/libplugin.so")
    target = start("unshare", "--mount", "sh", "-c", script)
    assert not list(inside.iterdir())
    assert look(target)[0] == NAMED
