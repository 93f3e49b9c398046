"""Debian's packages, unpacked under build/. Installing would start a service or add a kernel."""
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.harness import ROOT, exclusively

FOLDER = ROOT / "build" / "packages"


def unpack(*packages, env=None):
    """Gives the folder that stands for /. Elsewhere than on Debian, they have to be installed.

    Here and below, ENV can point apt at the packages of another processor.
    """
    if not shutil.which("apt-get"):
        return Path("/")
    folder = FOLDER / packages[0]
    with exclusively(folder):
        if not (folder / "done").exists():
            download(packages, folder, env)
            (folder / "done").touch()
    return folder


def update(env=None):
    with exclusively(FOLDER):
        subprocess.run(["apt-get", "-qq", "update"], env=env)


def download(packages, folder, env):
    command = ["apt-get", "-qq", "download", *packages]
    if subprocess.run(command, cwd=folder, env=env).returncode:
        update(env)
        subprocess.run(command, cwd=folder, env=env, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, folder], check=True)
        package.unlink()


def source(package, folder):
    """Unpacks a source package in FOLDER, with lists of its own, and gives the tree."""
    (folder / "lists/partial").mkdir(parents=True)
    update()
    site, release = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Created-By: Packages"],
        text=True).split()[:2]
    (folder / "sources.list").write_text(f"deb-src {site} {release} main\n")
    apt = ["apt-get", "-qq", "-o", f"Dir::Etc::SourceList={folder}/sources.list",
           "-o", "Dir::Etc::SourceParts=-", "-o", f"Dir::State::Lists={folder}/lists",
           "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "source", "--download-only", package], cwd=folder, check=True)
    subprocess.run(["tar", "-xf", next(folder.glob("*.orig.tar.*[z2]")), "--one-top-level=tree",
                    "--strip-components=1", "--no-same-owner"], cwd=folder, check=True)
    return folder / "tree"


def compiled(package, script, program):
    """Runs SCRIPT in the source tree of PACKAGE, and gives the PROGRAM that it makes there."""
    kept = FOLDER / f"{package}-compiled" / Path(program).name
    with exclusively(kept.parent):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
                tree = source(package, Path(folder))
                # PostgreSQL generates its headers only in the outermost make.
                subprocess.run(["env", "-u", "MAKELEVEL", "-u", "MAKEFLAGS", "sh", "-ec", script],
                               cwd=tree, check=True)
                (tree / program).rename(kept)
    return kept


def dependency_of(package, env=None):
    """The package with a version in its name that this one stands for."""
    command = ["apt-cache", "depends", package]
    if b"Depends:" not in subprocess.run(command, env=env, capture_output=True).stdout:
        update(env)
    needs = subprocess.check_output(command, env=env, text=True).split()
    return needs[needs.index("Depends:") + 1]


def unpack_postgresql(folder):
    """Gives the folder of its programs, in a copy below FOLDER, where another user can run them."""
    if not shutil.which("apt-get"):
        return Path("/usr/bin")
    server = dependency_of("postgresql")
    shutil.copytree(unpack(server, server.replace("-", "-client-")) / "usr", folder / "usr",
                    symlinks=True, ignore=shutil.ignore_patterns("bitcode", "locale", "man"))
    return next(folder.glob("usr/lib/postgresql/*/bin"))
