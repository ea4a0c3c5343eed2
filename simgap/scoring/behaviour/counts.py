"""The words and letters in each text. Polars' `count_matches` starts its search anew for each one, which is slow."""

from string import ascii_letters, whitespace

import polars as pl

_ONE_UNLESS_SPACE = bytes(chr(byte) not in whitespace for byte in range(256))
_NOT_LETTERS = bytes(byte for byte in range(256) if chr(byte) not in ascii_letters)


def word_counts(texts: pl.Series) -> pl.Series:
    r"""As `count_matches(r"\S+")`."""
    plain = texts.str.replace_all(r"[\s--[:ascii:]]", " ")
    marks = (int.from_bytes(text.translate(_ONE_UNLESS_SPACE)) for text in plain.cast(pl.Binary).to_list())
    # A byte's mark differs from its neighbour's at both ends of each word.
    return pl.Series([(mark ^ (mark << 8)).bit_count() // 2 for mark in marks], dtype=pl.UInt32)


def letter_counts(texts: pl.Series) -> pl.Series:
    r"""As `count_matches(r"\p{L}")`."""
    in_ascii = [len(text.translate(None, _NOT_LETTERS)) for text in texts.cast(pl.Binary).to_list()]
    return texts.str.count_matches(r"[\p{L}--[:ascii:]]") + pl.Series(in_ascii, dtype=pl.UInt32)
