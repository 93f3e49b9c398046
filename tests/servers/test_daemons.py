"""PostgreSQL, nginx and Redis as Debian builds them: stripped, and with allocators of their own."""
import contextlib
import re
import shutil
import socket
import subprocess

import pytest

from tests import conda
from tests.debian import unpack, unpack_postgresql
from tests.harness import (MIB, NOBODY, TIMEOUT, Process, Target, functions, row, site_bytes,
                           wait_until)
from tests.servers.loads import free_port, is_listening, pgbench, redis_benchmark, wrk
from tests.servers.tour import leading_function, tour

# The well-known leak of a client that prepares statements and never deallocates them.
PREPARING = """\\set name random(1, 1000000000000)
PREPARE leak_:name AS SELECT * FROM pgbench_accounts JOIN pgbench_branches USING (bid);
"""
NGINX = """daemon off; pid nginx.pid; error_log stderr; worker_processes 1;
events { worker_connections 40000; }
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    limit_req_zone $request_id zone=requests:8m rate=1000r/s;
    server {
        listen 127.0.0.1:%d;
        location / { limit_req zone=requests; empty_gif; }
    }
}
"""


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, timeout=TIMEOUT, **options)


@contextlib.contextmanager
def daemon(*command, **options):
    """It is asked to end, so that it takes its children along."""
    with Target(*command, is_silent=True, **options) as master:
        try:
            yield master
        finally:
            master.process.terminate()
            master.process.wait(TIMEOUT)


def test_postgresql(nobody, tmp_path):
    programs, port = unpack_postgresql(nobody.folder), str(free_port())
    data = nobody.folder / "data"
    data.mkdir()
    shutil.chown(data, NOBODY)
    as_nobody = {"cwd": data, **nobody.user}
    output(programs / "initdb", "-D", data, "-U", "shop", "-A", "trust", "--no-sync", "--no-locale",
           **as_nobody)
    connection = ["-h", "127.0.0.1", "-p", port, "-U", "shop", "postgres"]
    with daemon(programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", "",
                "--jit=off", "--shared_buffers=64MB", **as_nobody):
        ping = [programs / "pg_isready", "-q", *connection[:-1], "-d", "postgres"]
        wait_until(lambda: subprocess.run(ping).returncode == 0, "PostgreSQL is ready")
        output(programs / "pgbench", "-i", "-q", "-s3", *connection)
        script = tmp_path / "prepare.sql"
        script.write_text(PREPARING)
        with pgbench(programs, "-btpcb-like@3", f"-f{script}@1", *connection):
            def ask(query):
                return output(programs / "psql", "-XAtc", query, *connection).split()

            def wait_for_transactions():
                count = "SELECT count(*) FROM pgbench_history"
                wanted = int(ask(count)[0]) + 500
                wait_until(lambda: int(ask(count)[0]) > wanted, "pgbench has made transactions")

            wait_for_transactions()
            pid, = ask("SELECT min(pid) FROM pg_stat_activity WHERE application_name = 'pgbench'")
            before, after = tour(Process(int(pid)), tmp_path, wait_for_transactions)
    assert site_bytes(after["sites"], "PrepareQuery") > after["sites"]["total"]["bytes"] / 4
    assert site_bytes(after["timed"], "PrepareQuery") > after["timed"]["total"]["bytes"] / 4
    assert not any("Alloc" in (leading_function(each) or "") for each in after["sites"]["rows"])
    # Several globals lead into its caches, and which of them is nearest changes as it works.
    held = sum(each["bytes"] for each in after["diff"]["rows"]
               if each["by"] == "owner" and each["name"].startswith("postgres!"))
    used = row(after["diff"], by="kind", name="malloc-used")["bytes"]
    assert held == pytest.approx(used, rel=0.1, abs=MIB / 4)
    assert held > site_bytes(after["sites"], "PrepareQuery") / 2
    for results in before, after:
        why = results["why"]
        assert "pg_log_backend_memory_contexts" in " ".join(why["notes"])
        buffers = row(why, owner="/dev/zero")
        assert "anonymous shared" in buffers["summary"] and buffers["allocated_bytes"] > 64 * MIB
        assert results["leaks"]["total"]["bytes"] < MIB
        assert "PostgresMain" in functions(results["threads"]["rows"][0])


def test_nginx(nobody, tmp_path):
    port = free_port()
    (nobody.folder / "nginx.conf").write_text(NGINX % port)
    with daemon(unpack("nginx") / "usr/sbin/nginx", "-p", nobody.folder, "-c", "nginx.conf", "-e",
                "stderr") as master:
        def children():
            return master.proc(f"task/{master.pid}/children").split()

        wait_until(lambda: is_listening(port) and children(), "nginx has a worker")
        worker = Process(int(children()[0]))
        with wrk(port):
            before, after = tour(worker, tmp_path)
        assert children() == [str(worker.pid)]
        assert f"`whymem {worker.pid} why`" in master.ask("why")["notes"][-1]
    assert after["sites"]["total"]["bytes"] < MIB and after["timed"]["total"]["bytes"] < MIB
    for results in before, after:
        owners = [each["owner"] or "" for each in results["why"]["rows"]]
        assert owners[0].startswith("nginx!")
        assert not any(re.fullmatch(r"libcrypto.*!\.data", each) for each in owners)
        assert results["leaks"]["total"]["bytes"] < MIB
        assert "ngx_process_events_and_timers" in functions(results["threads"]["rows"][0])


def test_redis(start, tmp_path):
    programs, port = unpack("redis-tools", "redis-server") / "usr/bin", free_port()
    server = start(programs / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                   cwd=tmp_path)
    wait_until(lambda: is_listening(port), "Redis listens")

    def ask(*words):
        return output(programs / "redis-cli", "-h", "127.0.0.1", "-p", port, *words)

    def fill(first, last):
        ask("EVAL", f"for i = {first}, {last} do redis.call('set', i, string.rep('v', 900)) end", 0)

    fill(1, 100000)
    with redis_benchmark(programs, port):
        before, after = tour(server, tmp_path, lambda: fill(100001, 120000))
    assert "total_error_replies:0" in ask("INFO", "stats")
    assert before["heap"]["allocator"] == "jemalloc" and before["leaks"]["total"]["bytes"] < MIB
    first = before["why"]["rows"][0]
    assert first["owner"].endswith("!server") and first["bytes"] > 90_000_000
    assert "--memkeys" in " ".join(before["why"]["notes"])
    for sites in after["sites"], after["timed"]:
        assert site_bytes(sites, "evalGenericCommand") == pytest.approx(20000 * 1000, rel=0.1)
        assert leading_function(sites["rows"][0]) == "_sdsnewlen"


@pytest.mark.parametrize("name", ["redis", "valkey"])
def test_a_stalled_monitor_client(start, tmp_path, name):
    programs, port = unpack("redis-tools", "redis-server") / "usr/bin", free_port()
    folder = programs if name == "redis" else conda.unpack("valkey-server") / "bin"
    server = start(folder / f"{name}-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                   cwd=tmp_path)
    wait_until(lambda: is_listening(port), "it listens")

    def ask(*words):
        return output(programs / "redis-cli", "-h", "127.0.0.1", "-p", port, *words)

    def memory(key):
        return int(re.search(rf"^{key}:(\d+)", ask("INFO", "memory"), re.M)[1])

    ask("EVAL", "for i = 1, 100000 do redis.call('set', i, string.rep('v', 400)) end", 0)
    with socket.create_connection(("127.0.0.1", port)) as monitor:
        monitor.sendall(b"MONITOR\r\n")
        assert monitor.recv(5) == b"+OK\r\n"
        ask("EVAL", "for i = 1, 40000 do redis.call('set', 'k', string.rep('w', 2000)) end", 0)
        wait_until(lambda: memory("mem_clients_normal") > 60 * MIB, "it has counted the buffers")
        why, heap = server.ask_all("why", "heap")
        used, of_clients = memory("used_memory"), memory("mem_clients_normal")
    assert heap["total"]["bytes"] == pytest.approx(used, rel=0.01)
    buffers, keys = why["rows"][:2]
    assert buffers["allocated_bytes"] == pytest.approx(of_clients, rel=0.02)
    assert keys["allocated_bytes"] == pytest.approx(used - of_clients, rel=0.05)
    assert "output buffers" in buffers["detail"] and "output buffers" not in keys["detail"]
