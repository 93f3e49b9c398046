"""A thread may be stopped between any two of malloc's writes."""
import collections
import ctypes
import os
import re

from tests.harness import wait_until

PTRACE_SINGLESTEP, PTRACE_DETACH, PTRACE_SEIZE = 9, 17, 0x4206


def ptrace(request, pid):
    assert ctypes.CDLL(None).ptrace(request, pid, None, None) == 0


def read_heap_and_libc_data(target):
    ranges = re.findall(r"(\w+)-(\w+) rw-p .*(?:\[heap\]|/libc\.so)", target.proc("maps"))
    with open(f"/proc/{target.pid}/mem", "rb") as memory:
        return [os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
                for start, end in ranges]


def run_to_next_write(target):
    """Leaves the target stopped. Returns False once it has reached its final loop."""
    before = read_heap_and_libc_data(target)
    ptrace(PTRACE_SEIZE, target.pid)
    os.waitpid(target.pid, 0)
    visits = collections.Counter()
    while read_heap_and_libc_data(target) == before and max(visits.values(), default=0) < 100:
        ptrace(PTRACE_SINGLESTEP, target.pid)
        os.waitpid(target.pid, 0)
        visits[target.proc("syscall")] += 1  # this ends with the program counter
    ptrace(PTRACE_DETACH, target.pid)
    wait_until(lambda: target.states() == {"T"}, "it is stopped again")
    return read_heap_and_libc_data(target) != before


def test_half_split_chunks_are_neither_lost_nor_damaged(start):
    target = start("splitting.c")
    wait_until(lambda: target.states() == {"T"}, "it has stopped itself")
    results = []
    while run_to_next_write(target):
        leaks = target.ask("leaks")
        results.append((leaks["total"]["blocks"], leaks["warnings"]))
    assert len(results) > 15
    assert results == [(0, [])] * len(results)
