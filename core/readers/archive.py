"""JSON inside a zip file whose members may be packed with Zstandard, which `zipfile` lacks before 3.14."""

import struct
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import zstandard

from flipwatch.core.errors import InputError
from flipwatch.core.limits import MAX_RESULT_BYTES
from flipwatch.core.parsing.documents import parse_json
from flipwatch.core.parsing.files import Malformed, check_bytes, reading

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and of the extra field, which follow


class Archive:
    """A zip file whose members are read one at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with reading(path), zipfile.ZipFile(path) as archive:
                self.members = {member.filename: member for member in archive.infolist()}  # the last one wins
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise Malformed(path, f"is a damaged or unfinished zip file: {error}") from None

    def size(self, names: Iterable[str]) -> int:
        return sum(self.members[name].file_size for name in names)

    def load(self, name: str) -> Any:
        member = self.members[name]
        check_bytes(self.path, max(member.file_size, member.compress_size), MAX_RESULT_BYTES)
        try:
            data = self._unpack(member)
        except (struct.error, zlib.error, zstandard.ZstdError, ValueError, OverflowError) as error:
            raise Malformed(self.path, f"is damaged: {error}", name) from None
        if zlib.crc32(data) != member.CRC:
            raise Malformed(self.path, "is damaged: the checksum is wrong", name)
        return parse_json(data, f"{self.path}: {name}")

    def _unpack(self, member: zipfile.ZipInfo) -> bytes:
        with reading(self.path), self.path.open("rb") as file:
            file.seek(member.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            packed = file.read(member.compress_size)
        if member.compress_type == _ZSTANDARD:
            return (
                zstandard.ZstdDecompressor()
                .stream_reader(packed, read_across_frames=True)
                .read(member.file_size)
            )
        if member.compress_type == zipfile.ZIP_DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, member.file_size + 1)
        if member.compress_type == zipfile.ZIP_STORED:
            return packed
        raise InputError(self.path, "is packed with neither Deflate nor Zstandard", member.filename)
