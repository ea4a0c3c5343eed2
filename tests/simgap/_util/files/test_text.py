import gzip
import hashlib

import pytest

from simgap._util.files.text import checksum_and_size, parse_toml, read_text
from simgap.errors import InputError
from simgap.scoring.behaviour.words import load_word_lists
from simgap.scoring.judge.criteria import load_criteria
from simgap.study.load import load_study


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


DEEP_TOML = {
    "lists": "a = " + "[" * 5000 + "]" * 5000,
    "inline tables": "a = " + "{a = " * 5000 + "1" + "}" * 5000,
    "dotted key": "a" + ".a" * 2000 + " = 1",
    "header": "[a" + '."a"' * 2000 + "]",
    "both": "a = " + ("{a" + ".a" * 40 + " = ") * 40 + "1" + "}" * 40,
}


@pytest.mark.parametrize("shape", DEEP_TOML)
@pytest.mark.parametrize("read", [load_study, load_word_lists, lambda path: load_criteria(path, {})])
def test_deeply_nested_toml_is_refused(tmp_path, read, shape):
    (path := tmp_path / "deep.toml").write_text(f"# first\n{DEEP_TOML[shape]}\n")
    with pytest.raises(InputError, match=r"deep\.toml: is nested more than 64 deep"):
        read(path)


def test_brackets_and_dots_in_tomls_text_are_not_nesting_and_an_endless_number_is_refused(tmp_path):
    marks = "[{." * 99
    basic, literal = '"' * 3, "'" * 3
    lines = [f'a = "\\"{marks}" # {marks}', f"b = '{marks}'", f'c = {basic}\n"{marks}"{basic} # "{marks}']
    text = "\n".join([*lines, f"d = {literal}\n'{marks}{literal}", f"e = {[0.5] * 99}"])
    assert list(parse_toml(tmp_path, text)) == list("abcde")
    with pytest.raises(InputError, match="not TOML"):
        parse_toml(tmp_path, "a = " + "9" * 5000)
