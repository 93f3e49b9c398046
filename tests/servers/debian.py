"""Debian's servers, unpacked under build/: installing one would start a service."""
import shutil
import subprocess
from pathlib import Path

from tests.harness import ROOT

FOLDER = ROOT / "build" / "servers"


def unpack(*packages):
    """Gives the folder that stands for /. Elsewhere than on Debian, they have to be installed."""
    if not shutil.which("apt-get"):
        return Path("/")
    folder = FOLDER / packages[0]
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        download = ["apt-get", "-qq", "download", *packages]
        if subprocess.run(download, cwd=folder).returncode:
            subprocess.run(["apt-get", "-qq", "update"])
            subprocess.run(download, cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
            package.unlink()
        (folder / "done").touch()
    return folder


def unpack_postgresql(folder):
    """Gives the folder of its programs, in a copy below FOLDER, where another user can run them."""
    if not shutil.which("apt-get"):
        return Path("/usr/bin")
    needs = subprocess.check_output(["apt-cache", "depends", "postgresql"], text=True).split()
    server = needs[needs.index("Depends:") + 1]
    shutil.copytree(unpack(server, server.replace("-", "-client-")) / "usr", folder / "usr",
                    symlinks=True, ignore=shutil.ignore_patterns("bitcode", "locale", "man"))
    return next(folder.glob("usr/lib/postgresql/*/bin"))
