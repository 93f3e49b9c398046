"""Three workers read all of `records`, and so copy its pages. They leave `catalog` alone."""
import ctypes
import gc
import json
import os
import signal
import sys

SET_DEATH_SIGNAL, SET_PTRACER = 1, 0x59616D61
catalog = [bytes(300) + b"%d" % number for number in range(30000)]
records = ["%200d" % number for number in range(30000)]
sizes = {name: sys.getsizeof(rows) + sum((sys.getsizeof(row) + 15) // 16 * 16 for row in rows)
         for name, rows in (("catalog", catalog), ("records", records))}
gc.freeze()
ready, announce = os.pipe()
workers = []
for _ in range(3):
    workers.append(os.fork())
    if not workers[-1]:
        ctypes.CDLL(None).prctl(SET_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)
        ctypes.CDLL(None).prctl(SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)
        sum(len(record) for record in records)
        os.write(announce, b".")
        signal.pause()
    os.read(ready, 1)
print(json.dumps({"workers": workers, **sizes}), flush=True)
sys.stdin.read()
