import gzip
import hashlib

import pytest

from simgap.errors import InputError
from simgap.files.text import checksum_and_size, read_text


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
def test_text_is_the_same_however_it_was_saved(tmp_path, mark, encoding, packed):
    content = f"{mark}Côte\r\n🙂".encode(encoding)
    (path := tmp_path / "policy.md").write_bytes(packed(content))
    assert read_text(path) == "Côte\n🙂"
    assert checksum_and_size(path) == (hashlib.sha256(content).hexdigest(), len(content))


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_a_byte_that_is_not_utf8_is_refused_with_its_line(tmp_path, packed):
    (path := tmp_path / "policy.md").write_bytes(packed(b"fine\n" * 300_000 + b"caf\xe9\n"))
    with pytest.raises(InputError, match=r"policy.md: line 300001: is not UTF-8"):
        read_text(path)
