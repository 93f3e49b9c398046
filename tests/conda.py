"""conda-forge's packages, unpacked under build/."""
import shutil
import subprocess

from tests.harness import ROOT, exclusively


def unpack(package):
    """Gives the prefix of NAME or NAME=VERSION."""
    folder = ROOT / "build" / "allocators" / package.replace("=", "-")
    with exclusively(folder.parent):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder,
                            "--channel", "conda-forge", package], check=True, capture_output=True)
            (folder / "done").touch()
    return folder
