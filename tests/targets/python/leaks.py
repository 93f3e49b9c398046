"""Classic leaks. Each argument names one, and each line of input makes them grow once more."""
import asyncio
import atexit
import collections
import contextvars
import ctypes
import functools
import gc
import json
import os
import queue
import sys
import threading
import types
import weakref

COUNT, SIZE = 200, 30000
SECRET = "hunter"
SESSIONS = {}
LISTENERS = []
CALLBACKS = []
ERRORS = []
READERS = []
TASKS = set()
JOBS = queue.Queue()
RECENT = collections.OrderedDict()
PROFILES = types.SimpleNamespace()
WATCHED = weakref.WeakValueDictionary()
LOCAL = threading.local()
TRACE = contextvars.ContextVar("trace")
KEPT = []
serial = 0


def payload():
    return os.urandom(SIZE)


def fresh_key():
    global serial
    serial += 1
    return f"{SECRET}{serial}"


class Session:
    registry = []

    def __init__(self):
        self.buffer = payload()

    def notify(self):
        pass

    @functools.lru_cache(maxsize=None)
    def render(self):
        return 1


class Slotted:
    __slots__ = "name", "data"

    def __init__(self):
        self.data = bytearray(payload())


class Node:
    def __init__(self):
        self.session = Session()
        self.children = [types.SimpleNamespace(parent=self)]


def leak_global():
    SESSIONS[fresh_key()] = WATCHED[fresh_key()] = Session()


def leak_class():
    Session.registry.append(Slotted())


def leak_method_cache():
    Session().render()


@functools.lru_cache(maxsize=100000)
def fetch(_):
    return payload()


def leak_bounded_cache():
    fetch(fresh_key())


def leak_listener():
    LISTENERS.append(Session().notify)


def leak_closure():
    body = payload()
    CALLBACKS.append(lambda: body)


def leak_default(seen=[]):
    seen.append(payload())


def parse(document):
    raise ValueError(len(document))


def leak_exception():
    try:
        parse(payload())
    except ValueError as error:
        ERRORS.append(error)


def read():
    chunk = payload()
    yield len(chunk)


def leak_generator():
    READERS.append(read())
    next(READERS[-1])


def leak_queue():
    JOBS.put(Session())


def leak_ordered():
    RECENT[fresh_key()] = Session()


def leak_attribute_map():
    setattr(PROFILES, fresh_key(), payload())


def leak_global_map():
    globals()[fresh_key()] = payload()


def leak_thread_local():
    if not hasattr(LOCAL, "history"):
        LOCAL.history = []
    LOCAL.history.append(payload())


def leak_context():
    TRACE.set((TRACE.get(None), payload()))


def leak_exit_callback():
    atexit.register(Session().notify)


def leak_cycle():
    gc.disable()
    Node()


def leak_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Session()))


async def handle(request, event):
    await event.wait()


async def poll(reply):
    await asyncio.sleep(3600)


async def spawn(is_kept):
    if is_kept:
        TASKS.add(asyncio.ensure_future(handle(payload(), asyncio.Event())))
    else:
        asyncio.ensure_future(poll(payload()))
    await asyncio.sleep(0)


@functools.lru_cache()
def start_loop():
    ready = queue.Queue()

    async def serve():
        ready.put(asyncio.get_running_loop())
        await asyncio.sleep(3600)
    threading.Thread(target=lambda: asyncio.run(serve()), daemon=True).start()
    return weakref.ref(ready.get())


def leak_task():
    asyncio.run_coroutine_threadsafe(spawn(True), start_loop()()).result()


def leak_sleeping_task():
    asyncio.run_coroutine_threadsafe(spawn(False), start_loop()()).result()


def leak_module():
    module = types.ModuleType(fresh_key())
    sys.modules[module.__name__] = module
    module.__file__, module.table = "/srv/plugin.py", payload()


def leak_address():
    library = ctypes.CDLL(None)
    library.strdup.restype = ctypes.c_void_p
    KEPT.append(library.strdup(b"x" * SIZE))


def leak_array():
    import numpy
    KEPT.append(numpy.ones(SIZE // 8)[:1])


def main(*names):
    rows = []
    while True:
        for name in names:
            for _ in range(COUNT):
                rows.append(payload()) if name == "local" else globals()["leak_" + name]()
        print(json.dumps({"count": COUNT, "bytes": COUNT * SIZE}), flush=True)
        if not sys.stdin.readline():
            return


main(*sys.argv[1:])
