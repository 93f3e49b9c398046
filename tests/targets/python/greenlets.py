"""Greenlets that wait for ever, and that only native memory holds, as gevent's timers do."""
import ctypes
import os
import sys

import greenlet

HOLDER = ctypes.PyDLL(sys.argv[1])


def handle():
    body = os.urandom(30000)
    greenlet.getcurrent().parent.switch(len(body))


def spawn():
    waiting = greenlet.greenlet(handle)
    waiting.switch()
    HOLDER.hold_in_block(ctypes.py_object(waiting.switch))


for _ in range(300):
    spawn()
print("ready", flush=True)
sys.stdin.read()
