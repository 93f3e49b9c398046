"""Builds and starts the programs that whymem is pointed at, and runs whymem."""
import contextlib
import ctypes
import fcntl
import functools
import hashlib
import http.server
import itertools
import json
import os
import re
import resource
import select
import signal
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGETS = ROOT / "tests" / "targets"
BUILT = ROOT / "build" / "targets"
WHYMEM = os.environ.get("WHYMEM", str(ROOT / "build" / "whymem"))
RECORDER = str(Path(WHYMEM).with_name("libwhymem.so"))
MIB = 1 << 20
TIMEOUT = 60
NOBODY = 65534
# The short form of a run leaves out the tests that are marked "long", and repeats others less.
QUICK = bool(os.environ.get("QUICK"))

# No test reaches a server that it did not start, and a sanitizer's report is no ordinary failure.
os.environ.pop("DEBUGINFOD_URLS", None)
os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = "exitcode=99"


@contextlib.contextmanager
def exclusively(folder):
    """Tests run side by side, and only one may fill a folder that they share."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.lru_cache(maxsize=None)
def build(source, *flags, compiler=None):
    """Compiles a file of tests/targets, and returns the program's path."""
    path = TARGETS / source
    compiler = compiler or ("g++" if path.suffix == ".cpp" else "gcc")
    command = [compiler, "-O2", "-D_GNU_SOURCE=", "-w", "-pthread", str(path), *flags]
    inputs = [file.read_bytes() for file in [path, *sorted(TARGETS.glob("*.h"))]]
    program = BUILT / hashlib.sha1(repr((command, inputs)).encode()).hexdigest()[:12] / path.stem
    if not program.exists():
        with exclusively(program.parent):
            if not program.exists():
                subprocess.run([*command, "-o", f"{program}.new"], check=True)
                os.rename(f"{program}.new", program)
    return program


def prepare_target():
    """Lets whymem attach to the calling process even under Yama, and SIGQUIT end it."""
    set_ptracer = 0x59616D61
    # A shell that starts a job in the background has it ignore SIGQUIT.
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(set_ptracer, ctypes.c_ulong(-1), 0, 0, 0)


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.002)


def run(*arguments, program=WHYMEM, **options):
    """Runs whymem. Whatever it is given, it must neither crash nor hang."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, encoding="utf-8",
                          timeout=TIMEOUT, **options)
    assert 0 <= done.returncode <= 4, done.stderr
    return done


def execute(*commands):
    return [word for command in commands for word in ("-e", command)]


class Subject:
    """What whymem is pointed at: a pid, or a file."""

    def __init__(self, name):
        self.name = name

    def run(self, *arguments, **options):
        return run(self.name, *arguments, **options)

    def text(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, *arguments, **options):
        """The JSON result of one command."""
        return json.loads(self.text("--json", *arguments, **options))

    def ask_all(self, *commands, flags=(), **options):
        """The JSON results of several commands on one snapshot."""
        lines = self.text("--json", *flags, *execute(*commands), **options)
        return [json.loads(line) for line in lines.splitlines()]

    def save(self, path, *options):
        self.text("save", path, *options)
        return Subject(path)


class Process(Subject):
    """A running process, as /proc shows it. `grow` and `count` are for one that has a `tell`."""

    def __init__(self, pid):
        self.name = self.pid = pid

    def proc(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text(errors="replace")

    def rollup(self, key="Rss"):
        return 1024 * int(re.search(rf"^{key}: +(\d+)", self.proc("smaps_rollup"), re.M)[1])

    def steadily(self, look, *arguments):
        """What LOOK gives, and the resident size that held all the while.

        The kernel may take a file's clean pages from an idle process at any moment.
        """
        for _ in range(5):
            before, result, after = self.rollup(), look(*arguments), self.rollup()
            if after >= before:
                break
        return result, after

    def tids(self):
        return sorted(map(int, os.listdir(f"/proc/{self.pid}/task")))

    def states(self):
        return {self.proc(f"task/{tid}/stat").rpartition(") ")[2][0] for tid in self.tids()}

    def switches(self):
        """Counts that change whenever one of its threads runs."""
        return [re.findall(r"ctxt_switches:.*", self.proc(f"task/{tid}/status"))
                for tid in self.tids()]

    def tracer(self):
        return int(re.search(r"TracerPid:\s+(\d+)", self.proc("status"))[1])

    def is_tracked(self):
        """Whether it has a userfaultfd, or memory that is registered with one."""
        names = set()
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                names.add(os.readlink(link))
        return "anon_inode:[userfaultfd]" in names or " uw " in self.proc("smaps")

    def grow(self, batches=3):
        """Returns the bytes that the program says it has grown by."""
        grown = sum(int(self.tell("grow").split()[1]) for _ in range(batches))
        # While it is still printing, its stack has old pointers that can hold lost blocks.
        wait_until(lambda: self.proc("stat").rpartition(") ")[2][0] != "R", "it reads again")
        return grown

    def count(self):
        word, count = self.tell().split()
        assert word == "alive"
        return int(count)

    def settle(self):
        wait_until(lambda: self.states() == {"S"}, "every thread waits")
        return self


class Target(Process):
    """A running program. It is ready once it has printed a line, which may be JSON."""

    def __init__(self, *command, env=None, is_silent=False, **options):
        self.process = subprocess.Popen(
            list(map(os.fsencode, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            bufsize=0, env={**os.environ, **(env or {})}, preexec_fn=prepare_target, **options)
        super().__init__(self.process.pid)
        self.first_line = line = "" if is_silent else self.read_line()
        self.facts = json.loads(line) if line.startswith("{") else {}

    def read_line(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "the target is silent"
        line = self.process.stdout.readline().decode()
        assert line, f"the target has ended with {self.process.wait()}"
        return line.strip()

    def tell(self, line=""):
        self.process.stdin.write(line.encode() + b"\n")
        return self.read_line()

    def gcore(self, folder):
        subprocess.run(["gcore", "-o", folder / "gcore", str(self.pid)], check=True,
                       capture_output=True, timeout=TIMEOUT)
        return Subject(folder / f"gcore.{self.pid}")

    def crash(self, line=None, limit=resource.RLIM_INFINITY, by=signal.SIGQUIT):
        """Ends it with a signal, or lets this line do so, and gives the kernel's core."""
        folder = Path(os.readlink(f"/proc/{self.pid}/cwd"))
        resource.prlimit(self.pid, resource.RLIMIT_CORE, (limit, limit))
        if line is None:
            self.process.send_signal(by)
        else:
            self.process.stdin.write(line.encode() + b"\n")
        self.process.wait(TIMEOUT)
        return Subject(next(folder.glob("core*")))

    def end(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.end()


def steps(stride):
    """1, 2, 3 and so on. QUICK takes only one in STRIDE after the first few."""
    return (step for step in itertools.count(1) if not QUICK or step <= 5 or step % stride == 0)


def is_killed_at(call, step, *arguments):
    """Runs whymem under strace, which kills the process that makes CALL for the STEP-th time."""
    done = run("-f", "-q", "-e", f"trace={call}", "-e", f"inject={call}:signal=KILL:when={step}",
               WHYMEM, *arguments, program="strace",
               env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    return "killed by SIGKILL" in done.stderr


def site_bytes(sites, function):
    """The bytes in the rows whose stacks have this function."""
    return sum(each["bytes"] for each in sites["rows"] if function in functions(each))


def row(result, **wanted):
    """The one row of a result that has these values."""
    rows = [each for each in result["rows"] if wanted.items() <= each.items()]
    assert len(rows) == 1, (wanted, result["rows"])
    return rows[0]


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


@contextlib.contextmanager
def debuginfod(folder):
    """Serves FOLDER/served on loopback, and gives the environment that uses it."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield {**os.environ, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                   "DEBUGINFOD_CACHE_PATH": str(folder / "cache"), "no_proxy": "*"}
        finally:
            server.shutdown()


def own_malloc():
    """A library with an allocator that whymem cannot walk."""
    return str(build("own_malloc.c", "-shared", "-fPIC", "-fno-builtin"))
