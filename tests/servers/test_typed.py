"""Leaks in real servers, named by their fields. gdb walks the same fields as the truth."""
import contextlib
import re
import shutil
import socket
import subprocess

import pytest

from tests import conda
from tests.debian import unpack_postgresql
from tests.harness import MIB, NOBODY, Process, Target, wait_until
from tests.servers import ceph, compiled
from tests.servers.loads import free_port, is_listening
from tests.servers.test_daemons import daemon, output

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 1000; }
http {
    access_log off; client_header_buffer_size 256k; client_header_timeout 1h;
    server { listen 127.0.0.1:%d; }
}
"""


def gdb(process, *commands, debug_folder=""):
    """The numbers that the `print` commands among these give."""
    text = subprocess.run(
        ["gdb", "-nx", "-batch", "-iex", f"set debug-file-directory {debug_folder}",
         "-p", str(process.pid), *(word for each in commands for word in ("-ex", each))],
        capture_output=True, text=True, timeout=300)
    values = re.findall(r"^\$\d+ = (?:\(.*\) )?(\w+)", text.stdout, re.M)
    assert len(values) == sum(each.startswith("print") for each in commands), text.stderr
    return [int(value, 0) for value in values]


def walk(first, following, *sums):
    """Commands that print the length of a chain, and then sums over each `$at` in it."""
    terms = ["1", *sums]
    body = "".join(f"set $sum{i} += {term}\n" for i, term in enumerate(terms))
    loop = f"while $at\n{body}set $at = {following}\nend"
    return [f"set $at = {first}", *(f"set $sum{i} = 0L" for i in range(len(terms))),
            f"python gdb.execute({loop!r})", *(f"print $sum{i}" for i in range(len(terms)))]


def look(process, *commands, flags=()):
    return process.ask_all(*commands, flags=["--max-pause", "none", *flags])


def count(finding, type_name):
    return int(re.search(rf"([\d,]+) {type_name} objects", finding["detail"])[1].replace(",", ""))


@pytest.fixture
def redis(start, tmp_path):
    """conda-forge's build has its DWARF."""
    programs, port = conda.unpack("redis-server=8.8") / "bin", free_port()
    server = start(programs / "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                   cwd=tmp_path)
    wait_until(lambda: is_listening(port), "Redis listens")
    server.port = port
    server.run_lua = lambda script: output(programs / "redis-cli", "-h", "127.0.0.1", "-p", port,
                                           "EVAL", script, 0)
    return server


def test_keys_of_redis_that_never_expire(redis):
    redis.run_lua("for i = 1, 30000 do redis.call('set', i, string.rep('v', 900)) end")
    table = "server.db[0].keys->dicts[0]"
    address, power, keys = gdb(
        redis, f"print {table}->ht_table[0]", f"print (int) {table}->ht_size_exp[0]",
        "print server.db[0].keys->key_count")
    why, who = look(redis, "why", f"who {address:#x}")
    first = why["rows"][0]
    assert first["path"][1:5] == who["path"][1:] == [
        "server.db[*]", "redisDb.keys", "_kvstore.dicts", "dict.ht_table[*]"]
    assert (who["block"]["address"], who["block"]["size"]) == (hex(address), 8 << power)
    assert first["bytes"] == pytest.approx(keys * 1024, rel=0.05)
    assert "removes from redisDb.keys > _kvstore.dicts > dict.ht_table." in first["advice"]


def test_a_client_of_redis_that_does_not_read(redis):
    with socket.create_connection(("127.0.0.1", redis.port)) as monitor:
        monitor.sendall(b"MONITOR\r\n")
        assert monitor.recv(5) == b"+OK\r\n"
        redis.run_lua("for i = 1, 20000 do redis.call('set', 'k', string.rep('w', 2000)) end")
        client = "((client *) server.clients->head->value)"
        address, size = gdb(redis, f"print {client}", f"print {client}->reply_bytes")
        why, who = look(redis, "why", f"who {address:#x}")
    first = why["rows"][0]
    assert first["path"][1] == who["path"][1] == "server.clients"
    assert first["path"][3] == who["path"][3] == "listNode.value"
    assert first["allocated_bytes"] == pytest.approx(size, rel=0.03)
    assert "server.clients > list.head" in first["advice"]


@pytest.mark.long
def test_clients_of_nginx_that_never_end_their_header(tmp_path):
    port = free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % port)
    with Target(compiled.nginx(), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr",
                is_silent=True) as server, contextlib.ExitStack() as clients:
        wait_until(lambda: is_listening(port), "nginx listens")
        for _ in range(100):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", port)))
            client.sendall(b"GET / HTTP/1.1\r\nCookie: " + b"c" * 250_000)
        wait_until(lambda: server.rollup("Anonymous") > 100 * 250_000, "nginx has read it all")
        slots, size = gdb(server.settle(), *walk(
            "ngx_cycle->connections",
            "$at + 1 < ngx_cycle->connections + ngx_cycle->connection_n ? $at + 1 : 0",
            "$at->fd >= 0 && $at->buffer ? $at->buffer->end - $at->buffer->start : 0"))
        first = look(server, "why")[0]["rows"][0]
    assert first["path"][1:] == ["ngx_cycle", "ngx_cycle_s.connections[*]",
                                 "ngx_connection_s.buffer", "ngx_buf_s.start"]
    assert count(first, "ngx_connection_s") == slots
    assert size == 100 * 256 * 1024 == pytest.approx(first["allocated_bytes"], rel=0.06)


@pytest.mark.long
def test_statements_of_postgresql_that_are_never_deallocated(nobody):
    programs, port = unpack_postgresql(nobody.folder), str(free_port())
    data = nobody.folder / "data"
    data.mkdir()
    shutil.chown(data, NOBODY)
    as_nobody = {"cwd": data, **nobody.user}
    output(programs / "initdb", "-D", data, "-U", "shop", "-A", "trust", "--no-sync", "--no-locale",
           **as_nobody)
    shutil.copy(compiled.postgres(), programs)
    (nobody.folder / "usr/local/pgsql/lib").mkdir(parents=True)  # It looks for its modules there.
    connection = ["-h", "127.0.0.1", "-p", port, "-U", "shop", "-d", "postgres"]
    with daemon(programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", "",
                "--jit=off", **as_nobody):
        ping = [programs / "pg_isready", "-q", *connection]
        wait_until(lambda: subprocess.run(ping).returncode == 0, "PostgreSQL is ready")
        with Target(programs / "psql", "-XAtq", *connection, is_silent=True) as client:
            backend = Process(int(client.tell("".join(
                f"PREPARE leak_{i} AS SELECT * FROM pg_class;\n" for i in range(2000))
                + "SELECT pg_backend_pid();")))
            first = look(backend, "why")[0]["rows"][0]
            children, grandchildren, size = gdb(backend, *walk(
                "CacheMemoryContext->firstchild", "$at->nextchild", "$at->firstchild != 0",
                "$at->mem_allocated + ($at->firstchild ? $at->firstchild->mem_allocated : 0)"))
    assert first["path"][1] == "CacheMemoryContext[*]" and grandchildren >= 2000
    assert count(first, "MemoryContextData") == pytest.approx(children + grandchildren, rel=0.03)
    assert first["allocated_bytes"] == pytest.approx(size, rel=0.05)


@pytest.mark.long
def test_the_log_that_ceph_keeps_in_memory(tmp_path):
    with ceph.monitor(tmp_path) as monitor:
        log = "'ceph::global::g_ceph_context'->_log->m_recent"
        address, end, entries = gdb(
            monitor, "set language c++", f"print {log}.m_buff", f"print {log}.m_end",
            f"print {log}.m_size", debug_folder=ceph.debug_folder())
        why, who = look(monitor, "why", f"who {address:#x}",
                        flags=["--debug-dir", ceph.debug_folder()])
    first = why["rows"][0]
    assert first["path"] == who["path"]
    assert first["path"][1:] == ["cct", "CephContext._log", "Log.m_recent[*]"]
    assert who["block"]["size"] == pytest.approx(end - address, abs=4096)
    assert first["bytes"] > 10 * MIB
    # It logs a little more between the two looks.
    assert count(first, "ceph::logging::ConcreteEntry") == pytest.approx(entries, rel=0.02)
