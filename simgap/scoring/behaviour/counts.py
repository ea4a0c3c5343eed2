"""The words and letters in each text. Polars' `count_matches` starts its search anew for each one, which is slow."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def word_counts(texts: pl.Series) -> pl.Series:
    r"""As `count_matches(r"\S+")`."""
    wide = _beyond_ascii(texts)
    plain = texts.clone().scatter(wide, texts[wide].str.replace_all(r"[\s--[:ascii:]]", " "))
    codes, starts = _joined(plain)
    is_space = (codes == ord(" ")) | (codes - ord("\t") <= ord("\r") - ord("\t"))
    return _sums(is_space[:-1] > is_space[1:], starts)


def letter_counts(texts: pl.Series) -> pl.Series:
    r"""As `count_matches(r"\p{L}")`."""
    wide, (codes, starts) = _beyond_ascii(texts), _joined(texts)
    # That bit makes a letter lower case.
    counts = _sums((codes | 0x20) - ord("a") < 26, starts)
    return counts.scatter(wide, counts[wide] + texts[wide].str.count_matches(r"[\p{L}--[:ascii:]]"))


def _beyond_ascii(texts: pl.Series) -> pl.Series:
    return (texts.str.len_bytes() > texts.str.len_chars()).arg_true()


def _joined(texts: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of all, with a space before each and after the last; and where each one's space is."""
    sizes = texts.str.len_bytes().to_numpy().astype(np.int64) + 1
    return np.frombuffer(b" ".join([b"", *texts.cast(pl.Binary).to_list(), b""]), np.uint8), sizes.cumsum() - sizes


def _sums(marks: NDArray[np.bool_], starts: NDArray[np.int64]) -> pl.Series:
    return pl.Series(np.add.reduceat(marks, starts, dtype=np.uint32))
