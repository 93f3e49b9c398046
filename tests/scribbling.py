"""Damages a saved snapshot, in the parts of the target's memory that a test picks."""
import random
import struct


def segments(image):
    """The (address, offset, size) of each part of an ELF core that has memory."""
    start, = struct.unpack_from("<Q", image, 32)
    count, = struct.unpack_from("<H", image, 56)
    headers = (struct.unpack_from("<IIQQQQ", image, start + 56 * i) for i in range(count))
    return [(address, offset, size) for kind, _, offset, address, _, size in headers
            if kind == 1 and size]


def scribble(saved, kinds, rounds, words):
    """Each round starts afresh, and overwrites more words of these kinds of region."""
    regions = [(int(each["start"], 16), int(each["end"], 16))
               for each in saved.ask("maps")["rows"] if each["kind"] in kinds]
    image = bytearray(saved.name.read_bytes())
    places = [at for address, offset, size in segments(image)
              if any(low <= address < high for low, high in regions)
              for at in range(offset, offset + size, 8) if any(image[at:at + 8])]
    chance = random.Random(1)
    with saved.name.open("r+b", buffering=0) as file:
        for count in range(words, (rounds + 1) * words, words):
            damaged = chance.choices(places, k=count)
            for at, other in zip(damaged, chance.choices(places, k=count)):
                file.seek(at)
                file.write(chance.choice([image[other:other + 8], chance.randbytes(8),
                                          chance.randbytes(1), b"\xff" * 4]))
            yield saved
            for at in damaged:
                file.seek(at)
                file.write(image[at:at + 8])
