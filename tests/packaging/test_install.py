"""Each way to install, from a fresh clone that is then removed. Nothing lands on this machine."""
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.harness import MIB, ROOT, build, run, site_bytes, wait_until
from tests.packaging.containers import View

VERSION = run("--version").stdout.split()[1]
FILES = ["bin/whymem", "lib/whymem/libwhymem.so", "share/bash-completion/completions/whymem",
         "share/doc/whymem/docs/containers.md"]
pytestmark = pytest.mark.xdist_group("made")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with `prefix`, the .deb and `dist`."""
    folder = tmp_path_factory.mktemp("made")
    clone = folder / "clone"
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    subprocess.run(["git", "clone", "-q", ROOT.as_uri(), clone], check=True)
    for goal in "install", "deb", "dist":
        # Unoptimised, it takes a third of the time.
        subprocess.run(["make", "-s", f"-j{os.cpu_count()}", goal, f"PREFIX={folder}/prefix",
                        "CFLAGS=-O0"], cwd=clone, env=env, check=True)
    shutil.move(clone / f"build/whymem_{VERSION}_amd64.deb", folder / "whymem.deb")
    shutil.move(clone / "build/dist", folder)
    subprocess.run(["make", "-s", "install", "uninstall", f"DESTDIR={folder}/undone"], cwd=clone,
                   env=env, check=True)
    shutil.rmtree(clone)
    return folder


def check_it_works(start, prefix, *whymem):
    target = start("lost_blocks.c")
    view = View(target.pid, lambda *words: [*whymem, *words])
    assert view.ask("why")["rows"][0]["owner"] == "lost_blocks!lookup_table"
    recording = start(*whymem, target.pid, "record", "--for", "1h", "--json", is_silent=True)
    wait_until(lambda: view.ask("record", "status")["state"] == "recording", "it records")
    target.grow(1)
    recording.process.send_signal(signal.SIGINT)
    assert site_bytes(json.loads(recording.read_line()), "parse_header") == 16 * MIB

    target = start(*whymem, "run", "--", build("lost_blocks.c"))
    assert f"{prefix}/lib/whymem/libwhymem.so" in target.proc("maps")
    target.grow(1)
    view.name = target.pid
    assert site_bytes(view.ask("sites"), "parse_header") == 16 * MIB


def test_make_install(made, start):
    prefix = made / "prefix"
    assert all((prefix / name).is_file() for name in
               [*FILES, "share/man/man1/whymem.1", "share/zsh/site-functions/_whymem"])
    check_it_works(start, prefix, prefix / "bin/whymem")
    assert not [path for path in (made / "undone").rglob("*") if path.is_file()]


def test_the_deb(root, made, start, tmp_path):
    """dpkg installs it in a mount namespace, where /usr, /etc and /var are overlays."""
    script = f"""set -e
        mount -t tmpfs none {tmp_path} && cd {tmp_path}
        for name in usr etc var; do
            mkdir $name $name-work
            mount -t overlay -o lowerdir=/$name,upperdir=$name,workdir=$name-work none /$name
        done
        dpkg --no-triggers --path-include '*' -i {made}/whymem.deb >&2
        dpkg --verify whymem >&2
        echo ready && read -r _"""
    was_there = Path("/usr/bin/whymem").exists()
    holder = start("unshare", "--mount", "sh", "-c", script)
    assert all(Path(f"/proc/{holder.pid}/root/usr", name).is_file() for name in
               [*FILES, "share/man/man1/whymem.1.gz", "share/zsh/vendor-completions/_whymem"])
    assert Path("/usr/bin/whymem").exists() == was_there
    check_it_works(start, "/usr", "nsenter", "-t", holder.pid, "--mount", "/usr/bin/whymem")
    fields = subprocess.check_output(["dpkg-deb", "-f", made / "whymem.deb"], text=True)
    assert re.search(r"^Depends: .*libdw1.*libreadline", fields, re.M)


def test_dist(made, start, tmp_path):
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=made / "dist", check=True)
    with tarfile.open(made / f"dist/whymem-{VERSION}.tar.gz") as source:
        assert f"whymem-{VERSION}/packaging/static.c" in source.getnames()
    name = f"whymem-{VERSION}-linux-x86_64"
    subprocess.run(["tar", "-C", tmp_path, "-xf", made / f"dist/{name}.tar.gz"], check=True)
    prefix = tmp_path / name
    assert "INTERP" not in subprocess.check_output(["readelf", "-l", prefix / FILES[0]], text=True)
    assert "readline " in (prefix / "share/doc/whymem/licences/SOURCES").read_text()
    check_it_works(start, prefix, prefix / "bin/whymem")
