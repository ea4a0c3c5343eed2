import polars as pl
import pytest
from pandera.errors import SchemaError

from simgap.warehouse.table import Table, column, count, label, rate, signed


class Figures(Table, name="figures", grain=["name", "kind"]):
    name: str = column("A name.")
    kind: str = label("A kind.", ["a", "b"])
    size: float = count("A count.")
    share: float = rate("A rate.")
    gap: float = signed("A difference of rates.")


GOOD = {"name": "x", "size": 0}


def test_figures_may_reach_their_bounds_or_be_null():
    rows = [GOOD | {"kind": "a", "share": 0, "gap": -1}, GOOD | {"kind": "b", "share": 1, "gap": 1}, GOOD]
    assert Figures.from_rows(rows)["gap"].to_list() == [-1, 1, None]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("share", value) for value in (-0.01, 1.01, float("nan"))),
        *(("gap", value) for value in (-1.01, 1.01)),
        *(("size", value) for value in (-1, None, float("nan"))),
        ("kind", "c"),
        ("name", None),
    ],
)
def test_a_value_that_breaks_the_contract_is_refused(name, value):
    with pytest.raises(SchemaError, match=name):
        Figures.from_rows([GOOD | {"name": "y"}, GOOD | {name: value}])


def test_two_rows_of_one_grain_are_refused_even_where_it_is_null():
    with pytest.raises(SchemaError, match="not unique"):
        Figures.from_rows([GOOD, GOOD | {"size": 1}])


@pytest.mark.parametrize("change", [{"size": pl.lit(1, pl.Int8)}, {"more": 1}])
def test_a_column_of_another_type_or_name_is_refused(change):
    with pytest.raises(SchemaError, match=next(iter(change))):
        Figures.checked(Figures.from_rows([GOOD]).with_columns(**change))


@pytest.mark.parametrize("check", [{"str_startswith": "b"}, {"unique": True}])
def test_any_other_check_of_panderas_is_made_too(check):
    class Names(Table):
        word: str = column("A word.", **check)

    with pytest.raises(SchemaError):
        Names.from_rows([("a",), ("a",)])
