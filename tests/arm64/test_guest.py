from tests.arm64 import cross
from tests.arm64.guest import NEWEST, Guest
from tests.kernels.guest import GuestTarget


def test_a_core_comes_back(tmp_path):
    with Guest(tmp_path, cpu=NEWEST) as guest:
        guest.install(cross.build("lost_blocks.c", cross.PROTECTED))
        target = GuestTarget(guest, "lost_blocks.c")
        assert target.grow(1) > 0
        header = guest.dump_core(target, tmp_path / "core").read_bytes()[:20]
    assert (header[:4], header[16], header[18]) == (b"\x7fELF", 4, 183)
