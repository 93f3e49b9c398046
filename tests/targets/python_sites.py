"""Allocates native memory from known lines. Each command answers with the line and the bytes."""
import ctypes
import os
import sys
import threading
import zlib

libc = ctypes.CDLL(None)
kept = []


def here():
    return sys._getframe(1).f_lineno


def without_the_gil():
    return [libc.malloc(50_000) for _ in range(100)] and here(), 5_000_000


def large_objects():
    for _ in range(100):
        line = kept.append(bytes(30_000)) or here()
    return line, 3_000_000


def in_a_generator():
    def compressors():
        while True:
            yield kept.append(zlib.compressobj()) or here()
    lines = compressors()
    return [next(lines) for _ in range(20)][0], 20 * 256 * 1024


def in_a_thread():
    answers = []
    thread = threading.Thread(target=lambda: answers.append(without_the_gil()))
    thread.start()
    thread.join()
    return answers[0]


def recompiled():
    """Each code object is freed before the next is made, so they get the same address."""
    for number in range(50):
        names = {"libc": libc}
        exec(f"def made_{number}(): libc.malloc({10_000 + number})\nmade_{number}()", names)
        names.clear()
    return 1, 0


def forked():
    child = os.fork()
    if not child:
        os._exit(without_the_gil()[1] != 5_000_000)
    return os.waitpid(child, 0)[1], 0


def churn(depth):
    while not depth:
        libc.free(ctypes.c_void_p(0))
        zlib.compress(b"x" * 100)
    churn(depth - 1)


def exit_with_daemons():
    for _ in range(4):
        threading.Thread(target=churn, args=(50,), daemon=True).start()
    threading.Event().wait(0.05)
    print(0, 0, flush=True)
    sys.exit(7)


print("{}", flush=True)
for command in sys.stdin:
    print(*globals()[command.strip()](), flush=True)
