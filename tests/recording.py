"""What the tests of the recorder share."""
import shutil
import signal

import pytest

from tests.harness import build, functions, site_bytes

BLOCKS = """by_malloc by_calloc by_realloc by_reallocarray by_memalign by_aligned_alloc by_valloc
    by_posix_memalign by_strdup by_new by_new_array by_new_aligned by_new_nothrow by_large_malloc
    by_dlsym by_pointer_in_data freed_again failed_realloc""".split()
MAPPINGS = "partly_unmapped committed remapped mapped_file".split()


def allocating(folder, *flags):
    """A copy of allocating.cpp's program in FOLDER, with its two libraries."""
    (folder / "lib").mkdir(exist_ok=True)
    for name in "first", "second":
        shutil.copy(build("constructed.c", "-shared", "-fPIC", f"-DNAME=construct_{name}"),
                    folder / "lib" / f"lib{name}.so")
    return shutil.copy(build("allocating.cpp", "-rdynamic", "-fno-optimize-sibling-calls",
                             "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib", *flags), folder)


def check_cases(target, names):
    stated = {name: int(target.tell(name)) for name in names}
    sites = target.ask("sites")
    assert {name: site_bytes(sites, name) for name in names} == stated
    return sites


def check_first_rows(sites, function, stated):
    """The rows with this function come first, and have the stated bytes. Threads come on top."""
    assert site_bytes(sites, function) == pytest.approx(stated, rel=0.05)
    assert function in functions(sites["rows"][0])
    assert all(each["bytes"] < 0.05 * stated
               for each in sites["rows"]
               if function not in functions(each) and each["kind"] != "thread-stack")


def start_spinning(start, *flags, compiler=None, **options):
    return start("nice", "-n10", build("spinning.c", *flags, compiler=compiler),
                 build("plugin.c", "-shared", "-fPIC", compiler=compiler), **options)


def check_spinning(target):
    target.process.send_signal(signal.SIGUSR1)
    assert target.read_line() == "alive"
