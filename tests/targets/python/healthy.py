"""Uses much of the standard library, and has neither a leak nor garbage.

For a line of input, it prints the collector's count of each type, and pymalloc's own total.
"""
import array
import asyncio
import collections
import concurrent.futures
import ctypes
import dataclasses
import datetime
import decimal
import gc
import hashlib
import io
import itertools
import json
import logging
import mmap
import os
import pickle
import queue
import re
import sqlite3
import ssl
import struct
import sys
import tempfile
import weakref
import xml.etree.ElementTree
import zlib


@dataclasses.dataclass
class Point:
    x: float
    y: object


class Text(str):
    pass


class Pair(tuple):
    pass


class Number(int):
    pass


class Sentinel(type):
    pass


def make_sentinel(name):
    """It is its own type, as in the library h11."""
    sentinel = Sentinel(name, (Sentinel,), {})
    sentinel.__class__ = sentinel
    return sentinel


def with_attribute(thing):
    thing.note = Point(1.5, "é" * 600)
    return thing


def make_values(number):
    text = f"välue {number}"
    ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    element = xml.etree.ElementTree.fromstring(f"<a b='{number}x'><c>{text}</c></a>")
    waiting = queue.SimpleQueue()
    waiting.put(Point(number, None))
    point = Point(number * 1.5, [text])
    return [point, vars(point), weakref.ref(point), weakref.proxy(point), element, waiting,
            with_attribute(Text(text)), with_attribute(Pair([point])),
            with_attribute(Number(-10 ** 40)), os.stat("/"), datetime.datetime.now(),
            decimal.Decimal(3) ** number, array.array("d", range(number)), io.StringIO(text),
            io.BytesIO(bytes(number)), memoryview(bytearray(number)), re.match(".(.)", text),
            collections.deque(Point(i, None) for i in range(number)), hashlib.sha256(b"x"),
            collections.OrderedDict.fromkeys(map(str, range(number))), {*map(float, range(number))},
            collections.defaultdict(list, {text: []}), itertools.tee(iter([Point(0, 0)])),
            (i for i in [Point(2, 2)]), struct.Struct(f"{number}s"), range(10 ** 30 + number),
            (ctypes.c_char * 100)(), type("Made", (Point,), {"size": [number]})(1, 2),
            pickle.Pickler(io.BytesIO()), slice(Point(3, 3))]


def read_pymalloc_total():
    with tempfile.TemporaryFile("w+") as file:
        saved = os.dup(2)
        os.dup2(file.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(saved, 2)
        file.seek(0)
        found = re.search(r"bytes in allocated blocks += +([\d,]+)", file.read())
    return int(found[1].replace(",", "")) if found else 0


def name_of(kind):
    return f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", "")


VALUES = [make_values(number) for number in range(40)]
SENTINELS = [make_sentinel(name) for name in "ABC"]
BASE = sqlite3.connect(":memory:")
BASE.create_function("twice", 1, lambda value, point=Point(0, 0): 2 * value)
OTHERS = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), zlib.compressobj(), mmap.mmap(-1, 1 << 16),
          logging.getLogger("healthy"), BASE.execute("select twice(2)"))
POOL = concurrent.futures.ThreadPoolExecutor(2)
POOL.submit(lambda: asyncio.run(asyncio.sleep(0))).result()
gc.collect()
gc.disable()
print("ready", flush=True)
while sys.stdin.readline():
    total = read_pymalloc_total()
    counts = collections.Counter(name_of(type(each)) for each in gc.get_objects())
    print(json.dumps({"types": counts, "pymalloc_bytes": total}), flush=True)
