"""JDKs, the Java programs of tests/targets, and what the JDK's own tools say of them."""
import functools
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.harness import BUILT, QUICK, TARGETS, TIMEOUT, build, exclusively

SOURCES = TARGETS / "java"
JARS = [f"/usr/share/java/{name}.jar" for name in (
    "jetty9-server", "jetty9-servlet", "jetty9-http", "jetty9-io", "jetty9-util", "jetty9-security",
    "servlet-api", "netty-buffer", "netty-common", "netty-transport", "netty-resolver",
    "jctools-core")]
COLD = "-Dcold=true"
NEED_21 = [SOURCES / "Modern.java", SOURCES / "Parked.java"]


class Jdk:
    def __init__(self, home):
        self.home = Path(home)
        text = subprocess.run([self.home / "bin" / "java", "-version"], check=True,
                              capture_output=True, text=True).stderr
        self.release = int(re.search(r'version "(?:1\.)?(\d+)', text)[1])

    def __str__(self):
        return f"jdk{self.release}"

    def tool(self, name, *arguments):
        command = [self.home / "bin" / name, "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC",
                   *map(str, arguments)]
        return subprocess.check_output(command, timeout=TIMEOUT).decode(errors="replace")

    def compile(self, sources, *options):
        """Gives the folder with the classes."""
        key = repr((self.release, options, [source.read_bytes() for source in sources]))
        folder = BUILT / hashlib.sha1(key.encode()).hexdigest()[:12]
        with exclusively(folder):
            if not (folder / "done").exists():
                self.tool("javac", "-nowarn", "-XDignore.symbol.file", "-cp", ":".join(JARS), "-d",
                          folder, *options, *sources)
                (folder / "done").touch()
        return folder

    def command(self, main, *arguments, flags=()):
        if SOURCES / f"{main}.java" in NEED_21:
            classes = self.compile(NEED_21, "-g", "--enable-preview", "--source", self.release)
            flags = ["--enable-preview", "--enable-native-access=ALL-UNNAMED", *flags]
        else:
            classes = self.compile([each for each in sorted(SOURCES.glob("*.java"))
                                    if each not in NEED_21])
        # A smaller heap to reserve makes a JVM start faster, and dump its core much faster.
        flags = ["-XX:MaxRAM=2g"] * QUICK + list(flags)
        return [self.home / "bin" / "java", *flags, "-cp", ":".join([str(classes), *JARS]), main,
                *arguments]

    def library(self, source):
        include = self.home / "include"
        return build(source, "-shared", "-fPIC", f"-I{include}", f"-I{include / 'linux'}")

    @functools.lru_cache(maxsize=None)
    def accepts(self, *flags):
        return subprocess.run([self.home / "bin" / "java", *flags, "-version"],
                              capture_output=True).returncode == 0

    def copy(self, folder, change):
        """A JDK in FOLDER whose libjvm.so has gone through CHANGE, which takes the path."""
        def link_or_copy(source, target):
            is_own = Path(source).name in ("java", "libjli.so", "libjvm.so")
            return (shutil.copy2 if is_own else os.symlink)(source, target)

        shutil.copytree(self.home, folder, copy_function=link_or_copy,
                        ignore_dangling_symlinks=True,
                        ignore=shutil.ignore_patterns("man", "legal"))
        change(next(folder.glob("**/server/libjvm.so")))
        return Jdk(folder)

    def jstack(self, pid):
        return read_thread_dump(self.tool("jstack", pid))


def read_thread_dump(text):
    """From each thread's id to its name and its (function, line) pairs."""
    threads = {}
    for block in text.split("\n\n"):
        if head := re.match(r'"(.*)" .*?(?:\[(\d+)\] |nid=(\w+))', block):
            block = block.partition("Mounted virtual thread")[0]
            frames = re.findall(r"^\tat ([^(]+)\(.*?(?::(\d+))?\)$", block, re.M)
            threads[int(head[2] or head[3], 0)] = head[1], [
                (function, int(line) if line else None) for function, line in frames]
    return threads


def find_jdks():
    """Those that JDKS names, with colons between them, or else the one at hand."""
    homes = os.environ.get("JDKS") or str(Path(shutil.which("javac")).resolve().parent.parent)
    return [Jdk(home) for home in homes.split(":")]


def java_frames(thread):
    return [frame for frame in thread["frames"] if frame["kind"] == "java"]


def check_right_or_approximate(why, stated):
    """Of a `why` on Crowded.java. Gives whether it was exact."""
    exact = not why["capture"]["approximate"]
    holders = [each for each in why["rows"] if each["kind"] == "malloc-used" and
               re.match("Crowded.BUFFERS" if exact else "Crowded.BUFFERS|java.nio.Direct",
                        each["owner"] or "")]
    assert sum(each["bytes"] for each in holders) >= (0.99 if exact else 0.5) * stated
    return exact
