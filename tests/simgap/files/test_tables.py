import pytest

from simgap.errors import InputError
from simgap.files.tables import read_table

TEXT = "id;country\r\n1;Côte d’Ivoire\r\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "table.csv").write_bytes(content)
        return read_table(path, lambda cells: "id" in cells)

    return read


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_is_read_without_a_guess(read, mark, encoding):
    assert read((mark + TEXT).encode(encoding)) == ([(1, ["id", "country"]), (2, ["1", "Côte d’Ivoire"])], None)


def test_windows_1252_is_read_and_announced_as_a_guess(read):
    assert read(TEXT.encode("cp1252")) == (read(TEXT.encode()).rows, "read as Windows-1252; check any accents")


@pytest.mark.parametrize(
    "content", [TEXT.encode("utf-16")[:-1], "id;city\n1;東京、大阪。\n".encode("shift_jis")], ids=["cut", "japanese"]
)
def test_no_other_encoding_is_guessed(read, content):
    with pytest.raises(InputError, match=r"table.csv: its encoding is neither"):
        read(content)


@pytest.mark.parametrize("content", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_header_and_logs_nothing(read, caplog, content):
    assert (read(content), caplog.records) == (None, [])
