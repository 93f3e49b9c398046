"""Keeps 30 MB in STORE, while threads build and drop all kinds of objects and collect them."""
import asyncio
import collections
import functools
import gc
import json
import pickle
import random
import sys
import threading

STORE = {number: bytes(3000) for number in range(10000)}


class Node:
    def __init__(self, parent):
        self.parent, self.children, self.text = parent, [], str(random.random())
        if parent:
            parent.children.append(self)


@functools.lru_cache(maxsize=500)
def cached(number):
    return [number] * 10


def containers():
    rows = [{"id": number, "tags": {str(number)}} for number in range(4000)]
    rows.sort(key=lambda row: -row["id"])
    table = collections.OrderedDict((row["id"], tuple(row)) for row in rows)
    return pickle.loads(pickle.dumps(collections.deque(table.items(), 1000)))


def cycles():
    root = Node(None)
    for _ in range(2000):
        random.choice([root, *root.children[-3:]]).children.append(Node(root))
    kind = type("Made", (Node,), {"size": lambda self: len(cached(random.randrange(2000)))})
    try:
        raise ValueError([kind(None).size() for _ in range(300)])
    except ValueError as error:
        root.error = error
    if random.random() < 0.3:
        gc.collect()


def texts():
    return json.loads(json.dumps([[bytes(700).hex(), number / 3] for number in range(1000)]))


async def wait(value):
    await asyncio.sleep(0)
    return [value]


async def gather():
    return await asyncio.gather(*(wait(bytes(600)) for _ in range(200)))


def threads():
    thread = threading.Thread(target=lambda: asyncio.run(gather()))
    thread.start()
    thread.join()


def repeat(*jobs):
    while True:
        random.choice(jobs)()


random.seed(1)
for jobs in (containers, texts), (cycles, threads):
    threading.Thread(target=repeat, args=jobs, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
