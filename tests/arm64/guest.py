"""An arm64 machine under qemu. Its /usr and /etc are those of cross.sysroot().

    with Guest(folder) as guest:
        guest.install(cross.build("lost_blocks.c"))
        target = GuestTarget(guest, "lost_blocks.c")
        core = guest.dump_core(target, folder / "core")
"""
import lzma
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.arm64.cross import apt_environment, sysroot
from tests.debian import dependency_of, unpack
from tests.harness import exclusively
from tests.kernels.guest import Qemu, drive, empty_disk, make_root

KERNELS = {"6.1": "linux-image-cloud-arm64", "6.12": "linux-image-6.12-cloud-arm64",
           "16k": "linux-image-6.12-arm64-16k"}
# As in Graviton2 and Ampere Altra.
PLAIN = "neoverse-n1"
# With pointer authentication, BTI and SVE. qemu is slow at the standard's own signing algorithm.
NEWEST = "max,pauth-impdef=on,sve-max-vq=2"
JDK = "openjdk-17-jre-headless"
JAVA = "/usr/lib/jvm/java-17-openjdk-arm64/bin/java"

# The kernel numbers the disks in any order.
SETUP = """for module in /modules/*; do [ -e $module ] && insmod $module; done
until [ -e /dev/nvme0n1 ] && [ -e /dev/nvme0n2 ] && [ -e /dev/nvme0n3 ]; do sleep 0.1; done
for disk in /sys/block/nvme0n?; do ln -s ${disk##*/} /dev/disk$(cat $disk/nsid); done
mkdir /sysroot /etc
mount -t ext4 /dev/disk1 /var/tmp
mount -t ext4 -o ro /dev/disk2 /sysroot
mount --bind /sysroot/usr /usr
mount --bind /sysroot/etc /etc
ln -s usr/lib /lib
ip link set lo up
echo /var/tmp/core.%p >/proc/sys/kernel/core_pattern
ulimit -c unlimited
cd /var/tmp"""


def system_disk():
    """The sysroot as a file system, made anew after more packages were unpacked."""
    image = sysroot().with_name("root.ext4")
    with exclusively(image.parent):
        if not image.exists() or image.stat().st_mtime < image.with_name("asked").stat().st_mtime:
            new = image.with_suffix(".new")
            subprocess.run(["mkfs.ext4", "-q", "-F", "-O", "^has_journal", "-d", sysroot(), new,
                            "4G"], check=True, stdout=subprocess.DEVNULL)
            new.rename(image)
    return image


def add_modules(tree, folder, names):
    """Copies those of NAMES that are not built in, each after the modules that it needs."""
    for name in names:
        pattern = re.sub("[-_]", "[-_]", name) + ".ko.xz"
        path = next(tree.glob(f"**/{pattern}"), None)
        if path and not any(folder.glob(f"*.{name}")):
            module = lzma.decompress(path.read_bytes())
            add_modules(tree, folder, re.search(rb"\0depends=([^\0]*)", module)[1].decode()
                        .replace(",", " ").split())
            (folder / f"{len(list(folder.iterdir())):02}.{name}").write_bytes(module)


class Guest(Qemu):
    """KERNEL is a key of KERNELS, or an image. PACKAGES are unpacked in the sysroot first."""

    def __init__(self, folder, kernel="6.1", cpu=PLAIN, cores=1, memory=1024, packages=()):
        root = folder / "root"
        make_root(root, sysroot(*packages) / "bin/busybox", SETUP, "ttyS0")
        if kernel in KERNELS:
            tree = unpack(dependency_of(KERNELS[kernel], apt_environment()), env=apt_environment())
            if "cloud" not in KERNELS[kernel]:
                (root / "modules").mkdir()
                add_modules(tree, root / "modules", ["crc32c_generic", "crct10dif_generic",
                                                     "crc64_rocksoft_generic", "ext4", "nvme"])
            kernel = next(tree.glob("boot/vmlinuz-*"))
        self.folder = folder
        # Files go in and out as an archive on a disk, as the serial port is slow.
        self.archive = folder / "archive"
        with open(self.archive, "wb") as image:
            image.truncate(4 << 30)
        super().__init__(folder, kernel, "ttyAMA0", [
            "qemu-system-aarch64", "-M", "virt", "-cpu", cpu, "-smp", str(cores), "-m", str(memory),
            "-chardev", "stdio,id=shell", "-device", "pci-serial,chardev=shell",
            *drive(empty_disk(folder / "scratch"), 1), *drive(system_disk(), 2, "snapshot=on"),
            *drive(self.archive, 3)])

    def __enter__(self):
        try:
            assert self.receive() == "ready\n"
        except BaseException:
            self.end()
            raise
        return self

    def __exit__(self, *_):
        self.end()

    def end(self):
        super().end()
        shutil.rmtree(self.folder / "root")
        for name in "archive", "scratch", "initrd":
            (self.folder / name).unlink()

    def put(self, files):
        """FILES maps each path in the guest to a file or a folder of this machine."""
        with open(self.archive, "r+b") as image:
            with tarfile.open(fileobj=image, mode="w", dereference=True) as archive:
                for there, here in files.items():
                    archive.add(here, str(there).lstrip("/"))
            count = image.tell() // 65536 + 1
        self.text(f"dd if=/dev/disk3 bs=65536 count={count} iflag=direct | tar -x -C /")

    def install(self, *programs):
        self.put({f"/bin/{Path(program).name}": program for program in programs})

    def fetch(self, there, here):
        """Copies a file of the guest to the path HERE, and gives that path."""
        self.text(f"tar -c -h -f /dev/disk3 {there} && sync")
        with tarfile.open(self.archive, "r:") as archive, open(here, "wb") as copy:
            shutil.copyfileobj(archive.extractfile(archive.next()), copy)
        return here

    def dump_core(self, target, here, signal="ABRT"):
        """Ends a GuestTarget, and fetches the kernel's core of it."""
        self.run(f"kill -{signal} {target.pid}; wait {target.pid}")
        self.fetch(f"/var/tmp/core.{target.pid}", here)
        self.text(f"rm /var/tmp/core.{target.pid}")
        return here
