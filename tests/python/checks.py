"""What must hold for any healthy Python program, and the classic leaks of leaks.py."""
import json
import re

from tests.harness import MIB
from tests.heap_checks import check_findings_add_up

# From a leak's name to its verdict, the start of its path, and a word of its advice.
LEAKS = {
    "global": ("held", "__main__.SESSIONS > N values (__main__.Session) > Session.buffer", "limit"),
    "class": ("held", "__main__.Session.registry > N items (__main__.Slotted) > Slotted.data", ""),
    "method_cache": ("held", "__main__.Session.render > lru_cache.cache > N keys", "maxsize"),
    "bounded_cache": ("held", "__main__.fetch > lru_cache.cache > N values", "maxsize"),
    "listener": ("held", "__main__.LISTENERS > N items (method) > method.__self__", "WeakMethod"),
    "closure": ("held", "__main__.CALLBACKS > N items (function) > body, a closure variable", ""),
    "default": ("held", "__main__.leak_default > seen, a default argument of leak_default", "None"),
    "exception": ("held", "__main__.ERRORS > N items (ValueError) > ValueError.__traceback__ > "
                  "document, a local of parse (leaks.py:N)", "clear_frames"),
    "generator": ("held", "__main__.READERS > N items (generator) > chunk, a local of read",
                  "close()"),
    "queue": ("held", "__main__.JOBS > Queue.queue > N items (__main__.Session)", "maxsize"),
    "ordered": ("held", "__main__.RECENT > N values (__main__.Session)", ""),
    "attribute_map": ("held", "__main__.PROFILES > N attributes (bytes)", ""),
    "global_map": ("held", "__main__.__dict__ > N values (bytes)", ""),
    "thread_local": ("held", "__main__.LOCAL > _local.history > N items (bytes)", "thread-local"),
    "task": ("held", "__main__.TASKS > N items (_asyncio.Task) > request, a local of handle",
             "Cancel"),
    "sleeping_task": ("held", "reply, a local of poll (leaks.py:N)", "timeout"),
    "context": ("held", "the context variables of threads > the context variable trace", ""),
    "exit_callback": ("held", "the callbacks of atexit.register()", ""),
    "local": ("held", "rows, a local of main (leaks.py:N) > N items (bytes)", "returns"),
    "cycle": ("awaiting-gc", "reference cycles through __main__.Node > Node.session", "gc.enable"),
    "reference": ("lost", "__main__.Session objects that only a reference count keeps",
                  "Py_DECREF"),
}
# A task would have the context that the other leak fills.
TOGETHER = [name for name in LEAKS if name != "context"]


def path_of(finding):
    return re.sub(r"\d[\d,]*", "N", " > ".join(finding["path"]))


def check_leak(finding, name, size):
    verdict, path, word = LEAKS[name]
    assert (finding["verdict"], finding["kind"]) == (verdict, "python-heap")
    assert path_of(finding).startswith(path)
    assert finding["needs_action"] and word in finding["advice"]
    assert 0.98 * size < finding["bytes"] < 1.25 * size


def check_leaks(why, names, size):
    """They are the first findings, and no other needs much attention."""
    assert why["warnings"] == [] and "hunter" not in json.dumps(why)
    check_findings_add_up(why)
    by_owner = {path_of(each).split(" > ")[0]: each for each in why["rows"][:len(names)]}
    for name in names:
        check_leak(by_owner[LEAKS[name][1].split(" > ")[0]], name, size)
    assert not [each for each in why["rows"][len(names):]
                if each["needs_action"] and each["bytes"] > MIB]


def check_healthy(why, leaks):
    assert why["warnings"] == [] and why["heap_usage"]["lost_bytes"] == 0
    check_findings_add_up(why)
    # OpenSSL loses a block or two.
    assert leaks["total"]["bytes"] < 1024
    assert not [each for each in why["rows"] if each["needs_action"] and each["bytes"] > MIB]
