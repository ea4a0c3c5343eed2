import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from simgap._util.files import json_records as streaming

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.lists(st.dictionaries(st.text(max_size=3), VALUES, max_size=3), max_size=4), st.integers(1, 9), st.booleans())
def test_streaming_gives_what_parsing_whole_does_wherever_the_chunks_fall(tmp_path_factory, records, chunk, lines):
    path = tmp_path_factory.getbasetemp() / "streamed.json"
    path.write_text("\n".join(map(json.dumps, records)) if lines else json.dumps(records, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "CHUNK", chunk)
        found = list(streaming.json_records(path))
    assert found == [(f"{'line' if lines else 'record'} {at}", record) for at, record in enumerate(records, 1)]


@pytest.mark.parametrize("layout", [b"[%s, %s]", b"%s\n%s", b"%s%s", b"\xef\xbb\xbf%s\r%s"])
def test_values_that_other_parsers_change_or_refuse_are_read_exactly(tmp_path, layout):
    odd = rb'{"a": [250, 250.0, NaN, 1000000000000000000000000000001, "\udc00 \ud83d x"]}'
    (path := tmp_path / "odd.json").write_bytes(layout % (b'{"a": 1}', odd))
    assert repr([record["a"] for _, record in streaming.json_records(path)]) == repr(
        [1, [250, 250.0, float("nan"), 10**30 + 1, "\ufffd \ufffd x"]]
    )


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_a_log_that_a_crash_began_with_zeros_loses_only_its_damaged_lines(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(streaming, "CHUNK", chunk)
    (path := tmp_path / "log.jsonl").write_bytes(b'\0\0\0\0\n{"a": 1}\n\n{"a": 2} {"a": oops}\n{"a": 3}')
    assert list(streaming.json_records(path)) == [
        ("line 1", streaming.Unreadable("not JSON at line 1, column 1: Expecting value")),
        ("line 2", {"a": 1}),
        ("line 4", {"a": 2}),
        ("line 4", streaming.Unreadable("not JSON at line 4, column 16: Expecting value")),
        ("line 5", {"a": 3}),
    ]
