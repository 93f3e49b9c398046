"""Real servers with many workers in one cgroup. The same steps run here and in a guest.

A machine has `folder`, `text(script)`, `spawn(script)`, `ask(pid, ...)` and `usage()`, and `enter`,
which is the start of a command that runs in its cgroup.
"""
import json
import shutil
import subprocess
import time

import pytest

from tests.debian import unpack, unpack_postgresql
from tests.harness import MIB, NOBODY, TARGETS, TIMEOUT

AS_NOBODY = f"/usr/bin/setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
IN_TMPFS = "memfd", "tmpfs-file", "sysv-segment", "shared-mapping"
NGINX = """daemon off; pid nginx.pid; error_log stderr; worker_processes 16;
events { worker_connections 8000; }
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    client_header_buffer_size 64m; client_header_timeout 1h;
    server { listen 127.0.0.1:PORT; location / { empty_gif; } }
}
"""
CLIENT = """import socket, sys, time
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
if sys.argv[2] == "header":
    connection.sendall(b"GET / HTTP/1.1\\r\\nX: " + b"x" * (48 << 20))
    print("sent", flush=True)
    time.sleep(3600)
connection.sendall(b"GET %s HTTP/1.0\\r\\n\\r\\n" % sys.argv[2].encode())
print(connection.makefile().read().split()[-1])
"""
# A cursor that outlives its transaction, and that the client never closes.
CURSOR = """SET work_mem = '1GB'; SELECT pg_backend_pid();
DECLARE forgotten CURSOR WITH HOLD FOR
    SELECT repeat('x', 60000) || i FROM generate_series(1, 2000) i;
SELECT 'declared'; SELECT pg_sleep(3600);
"""


def stage(folder):
    """Fills a folder that the user nobody can reach. Returns the programs in it."""
    postgresql = unpack_postgresql(folder)
    (folder / "bin").symlink_to(postgresql.relative_to(folder) if folder in postgresql.parents
                                else postgresql)
    (folder / "data").mkdir()
    shutil.chown(folder / "data", NOBODY)
    subprocess.run([postgresql / "initdb", "-D", folder / "data", "-U", "shop", "-A", "trust",
                    "--no-sync", "--no-locale", "--wal-segsize=1"], check=True, cwd="/",
                   capture_output=True, user=NOBODY, group=NOBODY, extra_groups=[])
    shutil.copy(unpack("nginx") / "usr/sbin/nginx", folder)
    shutil.copy(TARGETS / "prefork.py", folder)
    for name, text in [("nginx.template", NGINX), ("client.py", CLIENT), ("cursor.sql", CURSOR),
                       ("idle.sql", "SELECT count(*) FROM pg_class;\n\\sleep 1800 s\n")]:
        (folder / name).write_text(text)
    return [folder / "nginx", *(postgresql / name for name in ("postgres", "psql", "pgbench"))]


def wait_for(machine, condition):
    deadline = time.monotonic() + 2 * TIMEOUT
    while machine.text(f"if {condition}; then echo yes; fi").strip() != "yes":
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.2)


def check_account(machine, master, least_processes):
    """whymem measures the processes' part. The page cache and the kernel's part are counters."""
    earlier, why, later = machine.usage(), machine.ask(master, "--cgroup", "why"), machine.usage()
    assert len(why["processes"]) >= least_processes and why["unread_processes"] == []
    cgroup = why["cgroup"]
    account = (why["total"]["anonymous_bytes"] + why["ledger"]["shared"] +
               sum(why["outside"][kind] for kind in IN_TMPFS) + cgroup["page_cache_bytes"] +
               later["kernel"])
    print(f"account {account / MIB:.1f} MiB, usage {later['all'] / MIB:.1f} MiB", cgroup)
    assert account == pytest.approx(later["all"], rel=0.02)
    # The backend of the last probe may still have been exiting at first.
    least, most = sorted([earlier["all"], later["all"]])
    assert 0.98 * least <= cgroup["bytes"] <= 1.02 * most
    return why


def check_leak(why, worker, size):
    first = why["rows"][0]
    assert first["outlier"]["pid"] == first["example_pid"] == worker, first
    assert 0.95 * size < first["outlier"]["bytes"] < size + 8 * MIB
    return first


def check_postgresql(machine, port):
    folder, to = machine.folder, f"-h 127.0.0.1 -p {port} -U shop"
    master = machine.spawn(f"{machine.enter} {AS_NOBODY} {folder}/bin/postgres -D {folder}/data -F "
                           f"-h 127.0.0.1 -p {port} -k '' --jit=off --autovacuum=off "
                           "--shared_buffers=64MB --dynamic_shared_memory_type=mmap")
    psql = f"{folder}/bin/psql -XAtq {to} -d postgres"
    wait_for(machine, f"{psql} -c '' 2>/dev/null")
    machine.spawn(f"{folder}/bin/pgbench -n -c50 -t1 -f {folder}/idle.sql {to} postgres")
    wait_for(machine, f"""{psql} -c "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle' """
                      """AND query LIKE '%pg_class;'" | grep -qx 50""")
    why = check_account(machine, master, 51)
    assert not [each for each in why["rows"] if each["verdict"] == "lost" and each["bytes"] > MIB]
    machine.spawn(f"{psql} -f {folder}/cursor.sql >{folder}/cursor.out")
    wait_for(machine, f"grep -qs declared {folder}/cursor.out")
    backend = int(machine.text(f"head -1 {folder}/cursor.out"))
    first = check_leak(check_account(machine, master, 52), backend, 2000 * 60000)
    assert first["owner"].startswith("postgres")


def check_nginx(machine, port):
    folder = machine.folder
    machine.text(f"sed s/PORT/{port}/ {folder}/nginx.template >{folder}/nginx.conf")
    master = machine.spawn(f"{machine.enter} {folder}/nginx -p {folder} -c nginx.conf -e stderr")
    workers = f"$(cat /proc/{master}/task/{master}/children)"
    wait_for(machine, f"[ $(for pid in {workers}; do cat /proc/$pid/wchan; echo; done | "
                      "grep -c poll) = 16 ]")
    check_account(machine, master, 17)
    machine.spawn(f"/usr/bin/python3 {folder}/client.py {port} header")
    find = (f"for pid in {workers}; do awk '/RssAnon/ && $2 > 49152 {{print '$pid'}}' "
            "/proc/$pid/status; done")
    wait_for(machine, f'[ -n "$({find})" ]')
    check_leak(check_account(machine, master, 17), int(machine.text(find)), 48 * MIB)


def check_python(machine, _):
    folder = machine.folder
    master = machine.spawn(f"{machine.enter} /usr/bin/python3 {folder}/prefork.py 4 100000 "
                           f">{folder}/prefork.out")
    wait_for(machine, f"grep -qs port {folder}/prefork.out")
    port = json.loads(machine.text(f"cat {folder}/prefork.out"))["port"]
    assert "unshared" in check_account(machine, master, 5)["rows"][0]
    worker = int(machine.text(f"/usr/bin/python3 {folder}/client.py {port} /leak/5"))
    check_leak(check_account(machine, master, 5), worker, 80 * MIB)


CHECKS = [check_postgresql, check_nginx, check_python]
