"""Threads that wait in many kinds of frame. It prints each one's stack as Python sees it."""
import asyncio
import json
import sys
import threading
import time
import traceback

NEVER = threading.Lock()
NEVER.acquire()
ARRIVED = threading.Semaphore(0)


def wait(*_):
    ARRIVED.release()
    NEVER.acquire()


def größe(depth):
    return (größe(depth - 1)
            if depth else
            sorted([1], key=wait))


def generate():
    yield from map(wait, [1])


class Built:
    def __init__(self, waits):
        if waits:
            wait()


def build():
    for number in range(300):
        Built(number == 299)


async def inner():
    wait()


async def outer():
    await inner()


exec(compile("def far():\n" + "    x = 1\n" * 200 + "\n" * 700 + "    wait()\n", "far.py", "exec"))
WORK = {"recursing": lambda: größe(40), "generating": lambda: list(generate()), "building": build,
        "awaiting": lambda: asyncio.run(outer()), "far away": globals()["far"]}
threads = [threading.Thread(target=work, name=name, daemon=True) for name, work in WORK.items()]
for thread in threads:
    thread.start()
    ARRIVED.acquire()
while any(frame.f_lineno != wait.__code__.co_firstlineno + 2
          for frame in (sys._current_frames()[thread.ident] for thread in threads)):
    time.sleep(0.001)
print(json.dumps({thread.name: [
    [getattr(frame.f_code, "co_qualname", frame.f_code.co_name), frame.f_code.co_filename, line]
    for frame, line in traceback.walk_stack(sys._current_frames()[thread.ident])]
    for thread in threads}), flush=True)
sys.stdin.read()
