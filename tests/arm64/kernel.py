"""A small kernel with pages of 64 KiB and addresses of 52 bits. Debian has no such package."""
import os
import subprocess
import tempfile
import zlib
from pathlib import Path

from tests.debian import FOLDER, download
from tests.harness import exclusively

OPTIONS = """ARM64_64K_PAGES ARM64_VA_BITS_52 ARM64_PTR_AUTH ARM64_BTI ARM64_SVE
    ARM64_TAGGED_ADDR_ABI CC_OPTIMIZE_FOR_SIZE HIGH_RES_TIMERS BLK_DEV_INITRD BINFMT_ELF
    BINFMT_SCRIPT DEVTMPFS TMPFS PCI PCI_HOST_GENERIC BLK_DEV_NVME EXT4_FS SERIAL_8250
    SERIAL_8250_PCI SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE NET UNIX INET SYSVIPC POSIX_MQUEUE
    SECCOMP CGROUPS MEMCG CROSS_MEMORY_ATTACH USERFAULTFD PTE_MARKER_UFFD_WP CHECKPOINT_RESTORE
    TASKSTATS TASK_XACCT TASK_IO_ACCOUNTING DEBUG_KERNEL DEBUG_FS SCHED_DEBUG
    INOTIFY_USER""".split()


def with_large_pages():
    """Gives the image. The first call compiles it, which takes some minutes."""
    kept = FOLDER / f"linux-64k-{zlib.crc32(repr(OPTIONS).encode()):08x}" / "Image"
    with exclusively(kept.parent):
        if not kept.exists():
            with tempfile.TemporaryDirectory(dir=kept.parent) as name:
                folder = Path(name)
                download(["linux-source-6.12"], folder, None)
                subprocess.run(["tar", "-xf", next(folder.glob("usr/src/linux-source-*.tar.xz")),
                                "--strip-components=1"], cwd=folder, check=True)
                (folder / "wanted").write_text("".join(f"CONFIG_{each}=y\n" for each in OPTIONS))
                subprocess.run(["env", "-u", "MAKEFLAGS", "make", "-s", f"-j{os.cpu_count()}",
                                "ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-",
                                "KCONFIG_ALLCONFIG=wanted", "allnoconfig", "Image"],
                               cwd=folder, check=True)
                (folder / "arch/arm64/boot/Image").rename(kept)
    return kept
