"""Compares `objects` with the JVM's own class histogram."""
import collections
import re

PRIMITIVES = dict(zip("ZBCSIJFD", "boolean byte char short int long float double".split()))


def stable(name):
    """Without the number and the address that the JVM adds to the name of a generated class."""
    return re.sub(r"(?<=\$\$Lambda).*|[/+]0x\w+", "", name)


def histogram(jdk, pid):
    """The JVM's own counts. Asking for them collects the garbage."""
    counts = collections.Counter()
    report = jdk.tool("jcmd", pid, "GC.class_histogram")
    for count, depth, name in re.findall(r"^ *\d+: +(\d+) +\d+ +(\[*)(\S+)", report, re.M):
        element = PRIMITIVES.get(name, name[1:-1]) if depth else name
        counts[stable(element + "[]" * len(depth))] += int(count)
    return counts


def histogram_differences(jdk, target, wanted, earlier=None):
    """From each class that matches WANTED to its two counts, if they differ; and how many match.

    A class is left out if the JVM's count has changed since the EARLIER histogram."""
    ours = collections.Counter()
    for each in target.ask("objects", "--top", 0)["rows"]:
        ours[stable(each["type"])] += each["objects"]
    theirs = histogram(jdk, target.pid)
    names = [name for name in {*ours, *theirs}
             if re.match(wanted, name) and (earlier or theirs)[name] == theirs[name]]
    return ({name: (ours[name], theirs[name]) for name in names if ours[name] != theirs[name]},
            len(names))
