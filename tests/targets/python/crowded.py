"""Makes as many objects as its argument says. For a line of input, it walks them all."""
import gc
import json
import sys
import time


class Order:
    def __init__(self, number):
        self.name, self.price, self.items = f"order {number}", number + 0.5, [1000 + number]


def walk():
    """The least that a memory profiler does inside the process."""
    seen, waiting = set(), [sys.modules]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen:
            seen.add(id(each))
            waiting += gc.get_referents(each)
    return len(seen)


gc.disable()
ORDERS = {}
for number in range(int(sys.argv[1]) // 5):
    order = Order(number)
    ORDERS[order.name] = order
print("ready", flush=True)
while sys.stdin.readline():
    start = time.perf_counter()
    print(json.dumps({"objects": walk(), "seconds": time.perf_counter() - start}), flush=True)
