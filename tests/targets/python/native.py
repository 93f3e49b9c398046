"""Gives 2 MB to each function of holder.c. With "lose", it has some lost too."""
import ctypes
import json
import sys

SIZE, COUNT = 2_000_000, 4000
HOLDER = ctypes.PyDLL(sys.argv[1])


class Row:
    def __init__(self):
        self.cells = [bytes(400)]


def give(function, value):
    getattr(HOLDER, function)(ctypes.py_object(value))


for place in "in_global", "in_block", "in_mapping", "in_thread_local", "on_stack":
    give("hold_" + place, [b"x" * (SIZE // 100 + number) for number in range(100)])
give("hold_by_text", b"x" * (SIZE + len(place)))
for _ in range(COUNT * ("lose" in sys.argv)):
    give("lose_object", Row())
    HOLDER.lose_block()
for _ in [b"y" * (SIZE // 100 + number) for number in range(100)]:
    print(json.dumps({"bytes": SIZE, "count": COUNT}), flush=True)
    sys.stdin.read()
