"""Rewrites a real core as other kernels and debuggers would have written it."""
import struct

from tests.harness import Subject

PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
PF_W = 2
PT_LOAD, PT_NOTE, NT_PRSTATUS, NT_FILE = 1, 4, 1, 0x46494C45
FS_BASE = 112 + 21 * 8
PAGE = 4096


def padded(data, size=4):
    return data + bytes(-len(data) % size)


class Core:
    """`segments` has (address, size, flags, contents), and `notes` has [name, type, contents]."""

    def __init__(self, subject):
        data = subject.name.read_bytes()
        self.header, self.segments, self.notes = bytearray(data[:64]), [], []
        start, count = struct.unpack_from("<Q16xH", data, 32)
        for kind, flags, offset, address, _, stored, size, _ in PROGRAM_HEADER.iter_unpack(
                data[start:start + count * PROGRAM_HEADER.size]):
            contents = data[offset:offset + stored]
            if kind == PT_LOAD:
                self.segments.append((address, size, flags, contents))
            while kind == PT_NOTE and contents:
                name_size, note_size, note_type = struct.unpack_from("<III", contents)
                name = contents[12:12 + name_size]
                contents = contents[12 + len(padded(name)):]
                self.notes.append([name, note_type, contents[:note_size]])
                contents = contents[note_size + -note_size % 4:]

    def _change_files(self, change):
        """CHANGE maps a list of ((start, end, offset), path) to another."""
        note = next(each for each in self.notes if each[1] == NT_FILE)
        count, unit = struct.unpack_from("<QQ", note[2])
        end = 16 + 24 * count
        files = change(list(zip(struct.iter_unpack("<QQQ", note[2][16:end]),
                                note[2][end:].split(b"\0"))))
        note[2] = b"".join([struct.pack("<QQ", len(files), unit),
                            *(struct.pack("<QQQ", *numbers) for numbers, _ in files),
                            *(path + b"\0" for _, path in files)])

    def sorted_by_size(self):
        """Linux sorts one array by the dumped size, and writes the segments and NT_FILE from it."""
        self.segments.sort(key=lambda segment: len(segment[3]))
        order = [segment[0] for segment in self.segments]
        self._change_files(lambda files: sorted(files, key=lambda file: order.index(file[0][0])))
        return self

    def scattered(self):
        """Each page that can be written is a segment, and the file has them in reverse order."""
        segments, self.segments = self.segments, []
        for address, size, flags, contents in reversed(segments):
            if flags & PF_W and any(contents):
                self.segments += [(address + at, PAGE, flags, contents[at:at + PAGE])
                                  for at in reversed(range(0, size, PAGE))]
            else:
                self.segments.append((address, size, flags, contents))
        return self

    def without_file_list(self):
        self.notes = [note for note in self.notes if note[1] != NT_FILE]
        return self

    def like_gdb_7(self):
        """It has only the mappings that were written to, and garbage for the thread pointers."""
        self.segments = [each for each in self.segments if len(each[3]) == each[1]]
        dumped = {segment[0] for segment in self.segments}
        self._change_files(lambda files: [file for file in files if file[0][0] in dumped])
        for note in self.notes:
            if note[1] == NT_PRSTATUS:
                note[2] = note[2][:FS_BASE] + struct.pack("<Q", 0x2FB0C60) + note[2][FS_BASE + 8:]
        return self

    def write(self, path):
        notes = b"".join(struct.pack("<III", len(name), len(data), kind) + padded(name) +
                         padded(data) for name, kind, data in self.notes)
        start = 64 + (len(self.segments) + 1) * PROGRAM_HEADER.size
        headers = [PROGRAM_HEADER.pack(PT_NOTE, 0, start, 0, 0, len(notes), 0, 4)]
        offset = start + len(notes) + -(start + len(notes)) % PAGE
        for address, size, flags, contents in self.segments:
            headers.append(PROGRAM_HEADER.pack(PT_LOAD, flags, offset, address, 0, len(contents),
                                               size, PAGE))
            offset += len(contents)
        struct.pack_into("<QQ", self.header, 32, 64, 0)
        struct.pack_into("<HHHH", self.header, 56, len(headers), 0, 0, 0)
        path.write_bytes(b"".join([padded(b"".join([self.header, *headers, notes]), PAGE),
                                   *(segment[3] for segment in self.segments)]))
        return Subject(path)
