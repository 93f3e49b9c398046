"""conda-forge's packages, unpacked under build/."""
import shutil
import subprocess

from tests.harness import ROOT, exclusively


def unpack(package, alone=False):
    """Gives the prefix of NAME or NAME=VERSION. ALONE leaves out what it depends on."""
    folder = ROOT / "build" / "allocators" / package.replace("=", "-")
    with exclusively(folder.parent):
        if not (folder / "done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", folder,
                            "--channel", "conda-forge", *["--no-deps"] * alone, package],
                           check=True, capture_output=True)
            (folder / "done").touch()
    return folder
