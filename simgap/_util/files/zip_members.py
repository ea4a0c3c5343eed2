"""Read a member of a ZIP archive, also one packed with Zstandard, which `zipfile` reads only from Python 3.14."""

import struct
import zlib
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

import zstandard

from simgap._util.files import limits

_ZSTANDARD = 93
# A member's own header, of which only the lengths of its name and its extra field are needed.
_HEADER = struct.Struct("<26xHH")


def read_member(archive: ZipFile, file: IO[bytes], member: ZipInfo) -> bytes:
    """`file` is the archive's own. Raises ValueError for a member that is damaged or too large."""
    if member.file_size > limits.RECORD_CHARACTERS:
        raise ValueError(f"is over the limit of {limits.RECORD_CHARACTERS >> 20} MiB")
    try:
        if member.compress_type != _ZSTANDARD:
            with archive.open(member) as opened:
                return opened.read(member.file_size)
        file.seek(member.header_offset)
        file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))), 1)
        packed = file.read(member.compress_size)
        content = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True).read(member.file_size)
    except (BadZipFile, zstandard.ZstdError, zlib.error, struct.error, EOFError, OSError, RuntimeError) as error:
        raise ValueError(f"is damaged: {error}") from None
    if zlib.crc32(content) != member.CRC:
        raise ValueError("is damaged: it does not match its checksum")
    return content
