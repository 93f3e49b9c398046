"""A local holds a native list. Others get memory that is full of old pointers to that list."""
import ctypes
import sys

HOLDER = ctypes.PyDLL(sys.argv[1])
HOLDER.make_document.restype = ctypes.py_object
OTHERS = []


def main():
    document = HOLDER.make_document()
    ctypes.CDLL("libstdc++.so.6")
    OTHERS.append(open(__file__, "rb", buffering=100000))
    OTHERS.extend(compile("x = 1;" * 150, "", "exec") for _ in range(20))
    print("ready", flush=True)
    sys.stdin.read()
    return document


main()
