"""What a group of processes really uses, by the kernel's own records."""
import os
import re
import struct
from pathlib import Path

PAGE = os.sysconf("SC_PAGESIZE")


def joining(cgroup):
    """The start of a command that runs in this cgroup."""
    return ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"]


def distinct_bytes(pids):
    """The size of the frames that the processes have resident. Only root sees frame numbers."""
    frames = set()
    for pid in pids:
        mappings = re.findall(r"^(\w+)-(\w+) .*\n(?:[A-Z].*\n)*?Rss: +(\d+)",
                              Path(f"/proc/{pid}/smaps").read_text(), re.M)
        with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
            for start, end in [(int(a, 16), int(b, 16)) for a, b, rss in mappings if int(rss)]:
                entries = os.pread(pagemap.fileno(), (end - start) // PAGE * 8, start // PAGE * 8)
                frames.update(entry & (1 << 55) - 1 for entry, in struct.iter_unpack("Q", entries)
                              if entry >> 63)
    return len(frames) * PAGE


def pids_of(result):
    return sorted(each["pid"] for each in result["processes"])


def unsharing(why):
    found, = [each for each in why["rows"] if "unshared" in each]
    return found


def held_by(result, owner):
    """The one row of this owner, apart from the copies of its pages."""
    found, = [each for each in result["rows"] if each["owner"] == owner and "unshared" not in each]
    return found
