"""Keeps one row in a thousand, and so every arena that the rows were in."""
import sys


class Row:
    __slots__ = "number", "text"

    def __init__(self, number):
        self.number, self.text = number, "%400d" % number


SAMPLE = [Row(number) for number in range(120000)][::1000]
print("ready", flush=True)
sys.stdin.read()
