"""Shop.java, started as a service would be: by a script that stays its parent."""
import contextlib
import shlex

from tests.harness import TIMEOUT, Process, Target
from tests.java import find_jdks


@contextlib.contextmanager
def jetty(folder, *launcher, preload=None):
    """Gives the JVM, with its `port` and its `script`."""
    command = find_jdks()[0].command("Shop", flags=["-Xmx128m", "-Dorg.eclipse.jetty.LEVEL=WARN"])
    path = folder / "start-shop"
    path.write_text("#!/bin/sh\n" + (f"export LD_PRELOAD={preload}\n" if preload else "") +
                    shlex.join(map(str, command)) + "\necho ended\n")
    path.chmod(0o755)
    with Target(*launcher, path, cwd=folder) as script:
        jvm = Process(script.facts["pid"])
        jvm.port, jvm.script = script.facts["port"], script
        try:
            yield jvm
        finally:
            script.process.stdin.close()
            script.process.wait(TIMEOUT)
