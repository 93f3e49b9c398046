"""--cgroup on real servers, against the usage of a cgroup of this machine's version."""
import contextlib
import os
import shlex
import signal
import subprocess

import pytest

from tests.family import joining
from tests.family_servers import CHECKS, stage
from tests.harness import TIMEOUT, Subject, prepare_target
from tests.servers.loads import free_port


class Machine:
    def __init__(self, folder, cgroup):
        self.folder, self.cgroup, self.started = folder, cgroup, []
        self.enter = shlex.join(joining(cgroup))

    def text(self, script):
        return subprocess.check_output(script, shell=True, text=True, timeout=TIMEOUT, cwd="/")

    def spawn(self, script):
        self.started.append(subprocess.Popen(f"exec {script}", shell=True, cwd="/",
                                             stdin=subprocess.PIPE, preexec_fn=prepare_target))
        return self.started[-1].pid

    def ask(self, pid, *arguments):
        return Subject(pid).ask(*arguments)

    def usage(self):
        def read(name):
            return (self.cgroup / f"memory.{name}").read_text()

        if (self.cgroup / "memory.current").exists():
            counts = dict(line.split() for line in read("stat").splitlines())
            return {"all": int(read("current")),
                    "kernel": int(counts["kernel"]) + int(counts["sock"])}
        return {"all": int(read("usage_in_bytes")), "kernel": int(read("kmem.usage_in_bytes"))}

    def end(self):
        """Everything in the cgroup descends from a process that this has started."""
        for process in reversed(self.started):
            process.terminate()
            # This ends PostgreSQL at once, and has it remove its System V segment.
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=TIMEOUT)
        for pid in (self.cgroup / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)


@pytest.mark.long
@pytest.mark.parametrize("check", CHECKS)
def test_the_account_and_a_leak_in_one_worker(nobody, cgroup, check):
    stage(nobody.folder)
    machine = Machine(nobody.folder, cgroup)
    try:
        check(machine, free_port())
    finally:
        machine.end()
