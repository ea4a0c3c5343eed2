import pytest

from simgap._util.files.tables import read_table
from simgap._util.files.text import encoded_in
from simgap.errors import InputError

TEXT = "id;city\r\n1;Łódź\r\n"


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (path := tmp_path / "table.csv").write_bytes(content)
        with encoded_in(encoding, [path]):
            return read_table(path, lambda cells: "id" in cells)

    return read


ROWS = [(1, ["id", "city"]), (2, ["1", "Łódź"])], None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_unicode_is_read_as_it_says_whatever_encoding_is_named_for_other_files(read, encoding, named):
    assert read(TEXT.encode(encoding), named) == ROWS


@pytest.mark.parametrize("encoding", ["cp1250", "iso-8859-2", "utf-16-le", "utf-16-be"])
def test_any_other_encoding_is_refused_until_it_is_named(read, encoding):
    with pytest.raises(InputError, match=r"table.csv: line [23]: is not UTF-8 text.*--encoding"):
        read(TEXT.encode(encoding))
    assert read(TEXT.encode(encoding), encoding) == ROWS


@pytest.mark.parametrize(
    ("content", "named", "message"),
    [
        (TEXT.encode("utf-16")[:-1], None, "is not UTF-8"),
        ("id;city\n1;Łodz\n".encode("utf-16-le"), None, "is not UTF-8"),
        (TEXT.encode("cp1250"), "ascii", "is not ascii text"),
        (b"id", "cp9999", "no such encoding"),
        (b"id", "base64", "no such encoding"),
    ],
)
def test_what_cannot_be_decoded_is_refused(read, content, named, message):
    with pytest.raises(InputError, match=message):
        read(content, named)


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_header_and_logs_nothing(read, caplog, content):
    assert (read(content), caplog.records) == (None, [])
