"""A small heap with every kind of object that has code of its own in whymem, for the fuzzer."""
import _collections
import _contextvars
import _functools
import _thread
import _weakref
import atexit
import gc
import sys


class Thing:
    def __init__(self, number):
        self.number, self.me = number + 0.5, self


async def wait(value):
    await value


def make(number, default=[]):
    local = _thread._local()
    local.thing = thing = Thing(number)
    generator = (item for item in [thing, thing])
    next(generator)
    _contextvars.ContextVar("variable").set(thing)
    atexit.register(thing.__init__, number)
    cached = _functools._lru_cache_wrapper(Thing, 4, False, tuple)
    try:
        raise ValueError(cached(number), Thing(number).number)
    except ValueError as error:
        return [local, generator, cached, error, wait(thing), lambda: number, _weakref.ref(thing),
                _collections.deque(range(70)), _collections.OrderedDict(a=thing), {thing, "é"},
                bytearray(600), vars(Thing(number)), type("Made", (Thing,), {})(number)]


gc.disable()
KEPT = [make(number) for number in range(100)]
print("ready", flush=True)
sys.stdin.read()
