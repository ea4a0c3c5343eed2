"""Reading a file in blocks, as workers do, against reading it from end to end."""

import json
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgap._util.files import json_blocks
from simgap._util.files.json_records import json_records
from simgap.errors import InputError
from tests.support import damaged

# Nested records and text that look like the place between two records.
LEAVES = st.sampled_from([None, -0.0, 1e-320, 10**30, "é🙂", "\ud83d", float("nan"), '},{"id"', ",\n"]) | st.floats()
VALUES = st.recursive(LEAVES, lambda inner: st.lists(st.fixed_dictionaries({"id": inner}), max_size=3), max_leaves=4)
WRITERS = {
    "spaced": json.dumps,
    "tight": lambda records: json.dumps(records, separators=(",", ":")),
    "indented": lambda records: json.dumps(records, indent=2) + "\n",
    "windows": lambda records: "\ufeff" + json.dumps(records, indent=2).replace("\n", "\r\n"),
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "windows lines": lambda records: "\r\n".join(map(json.dumps, records)),
}


def in_blocks(path):
    done = 0
    try:
        for block in json_blocks.json_blocks(path):
            for record in block.records():
                yield f"{block.unit} {(done := done + 1)}", record
    except json_blocks.Irregular:
        yield from islice(json_records(path), done, None)


def outcome(reader, path):
    try:
        return repr(list(reader(path)))
    except InputError as error:
        return str(error)


@settings(max_examples=500)
@given(st.lists(VALUES, max_size=5), st.sampled_from(list(WRITERS)), st.integers(1, 60), st.data())
def test_both_give_the_same_records_places_and_errors(tmp_path_factory, values, style, size, data):
    content = WRITERS[style]([{"id": value} for value in values]).encode()
    (path := tmp_path_factory.getbasetemp() / "blocks").write_bytes(data.draw(st.just(content) | damaged(content)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_blocks, "BLOCK", size)
        assert outcome(in_blocks, path) == outcome(json_records, path)


@pytest.mark.parametrize("style", WRITERS)
def test_an_ordinary_file_is_read_in_blocks_throughout(tmp_path, monkeypatch, style):
    records = [{"id": number, "messages": [{"text": "é"}, {"text": "}, {"}]} for number in range(40)]
    (path := tmp_path / "file").write_bytes(WRITERS[style](records).encode())
    monkeypatch.setattr(json_blocks, "BLOCK", 300)
    blocks = [block.records() for block in json_blocks.json_blocks(path)]
    assert [record for block in blocks for record in block] == records
    assert max(map(len, blocks)) < 10
