"""Ceph's monitor: a large C++ server, whose debug files are in Debian's main archive."""
import contextlib
import json
import socket
import subprocess

from tests.debian import unpack
from tests.harness import TIMEOUT, Target, wait_until
from tests.servers.loads import free_port

PACKAGES = ("ceph-mon", "ceph-base", "ceph-common", "librados2", "libboost-iostreams1.74.0",
            "libboost-program-options1.74.0", "libboost-thread1.74.0", "libfmt9", "libibverbs1",
            "libleveldb1d", "libnl-3-200", "libnl-route-3-200", "librdmacm1", "libsnappy1v5")
# The leak is a well-known mistake: verbose logging to memory, with no real limit on the entries.
SETTINGS = """[global]
fsid = 11111111-2222-3333-4444-555555555555
mon host = v2:127.0.0.1:{port}
public addr = v2:127.0.0.1:{port}
auth cluster required = none
auth service required = none
auth client required = none
run dir = {folder}
crash dir = {folder}
admin socket = admin
log file = {folder}/log
mon cluster log file = {folder}/cluster.log
mon data = {folder}/data
mon data avail crit = 0
plugin dir = {libraries}/ceph
erasure code dir = {libraries}/ceph/erasure-code
debug mon = 0/20
debug asok = 0/20
err to stderr = false
log max recent = 1000000
"""


def debug_folder():
    return unpack("ceph-mon-dbg", "librados2-dbg") / "usr/lib/debug"


def ask(folder, command):
    """Sends a command to the admin socket. The answer is empty until the monitor is up."""
    with socket.socket(socket.AF_UNIX) as admin:
        admin.settimeout(TIMEOUT)
        if admin.connect_ex(str(folder / "admin")):
            return b""
        admin.sendall(json.dumps({"prefix": command}).encode() + b"\0")
        return admin.makefile("rb").read()


@contextlib.contextmanager
def monitor(folder):
    """Gives a monitor that has thousands of log entries in memory."""
    root = unpack(*PACKAGES)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    (folder / "ceph.conf").write_text(
        SETTINGS.format(port=free_port(), folder=folder, libraries=libraries))
    command = [root / "usr/bin/ceph-mon", "-c", folder / "ceph.conf", "-i", "a"]
    env = {"LD_LIBRARY_PATH": f"{libraries}:{libraries}/ceph:{root}/lib/x86_64-linux-gnu"}
    subprocess.run([*command, "--mkfs"], env=env, cwd=folder, check=True, timeout=TIMEOUT)
    with Target(*command, "-f", env=env, cwd=folder, is_silent=True) as server:
        wait_until(lambda: b'"leader"' in ask(folder, "mon_status"), "the monitor leads")
        for _ in range(10000):
            ask(folder, "version")
        yield server
