"""Debian's packages, unpacked under build/. Installing would start a service or add a kernel."""
import shutil
import subprocess
from pathlib import Path

from tests.harness import ROOT, exclusively

FOLDER = ROOT / "build" / "packages"


def unpack(*packages):
    """Gives the folder that stands for /. Elsewhere than on Debian, they have to be installed."""
    if not shutil.which("apt-get"):
        return Path("/")
    folder = FOLDER / packages[0]
    with exclusively(folder):
        if not (folder / "done").exists():
            download(packages, folder)
            (folder / "done").touch()
    return folder


def update():
    with exclusively(FOLDER):
        subprocess.run(["apt-get", "-qq", "update"])


def download(packages, folder):
    command = ["apt-get", "-qq", "download", *packages]
    if subprocess.run(command, cwd=folder).returncode:
        update()
        subprocess.run(command, cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)
        package.unlink()


def dependency_of(package):
    """The package with a version in its name that this one stands for."""
    command = ["apt-cache", "depends", package]
    if b"Depends:" not in subprocess.run(command, capture_output=True).stdout:
        update()
    needs = subprocess.check_output(command, text=True).split()
    return needs[needs.index("Depends:") + 1]


def unpack_postgresql(folder):
    """Gives the folder of its programs, in a copy below FOLDER, where another user can run them."""
    if not shutil.which("apt-get"):
        return Path("/usr/bin")
    server = dependency_of("postgresql")
    shutil.copytree(unpack(server, server.replace("-", "-client-")) / "usr", folder / "usr",
                    symlinks=True, ignore=shutil.ignore_patterns("bitcode", "locale", "man"))
    return next(folder.glob("usr/lib/postgresql/*/bin"))
