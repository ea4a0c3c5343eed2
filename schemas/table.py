"""A table is declared once. Its validation, its COMMENTs and its page in the docs all come from that."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import pandera.polars as pa
import polars as pl


def column(description: str, *, null: bool = False, **checks: Any) -> Any:
    return pa.Field(description=description, nullable=null, **checks)


def count(description: str, *, null: bool = False) -> Any:
    return column(description, null=null, ge=0)


def _between(description: str, least: float, most: float) -> Any:
    # One check and not two: each is a query of its own, and a third of a small build goes on them.
    return column(description, null=True, in_range={"min_value": least, "max_value": most})


def rate(description: str) -> Any:
    return _between(description, 0, 1)


def signed(description: str) -> Any:
    return _between(description, -1, 1)


def number(description: str) -> Any:
    return column(description, null=True)


def label(description: str, values: Sequence[str] | None = None) -> Any:
    return column(description, null=True, **({"isin": values} if values else {}))


def low(of: str, check: Any = rate) -> Any:
    return check(f"Lower end of the 95% interval for `{of}`.")


def high(of: str, check: Any = rate) -> Any:
    return check(f"Upper end of the 95% interval for `{of}`.")


class Table(pa.DataFrameModel):
    """`Config.name` is the table's name, `Config.unique` its grain, and the docstring its comment."""

    class Config:
        strict = True

    @classmethod
    def qualified_name(cls) -> str:
        return str(cls.to_schema().name)

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    @cache
    def types(cls) -> dict[str, pl.DataType]:
        """Columns in the order that they are shown: the grain first, and the synthetic mark last."""
        schema = cls.to_schema()
        grain = list(schema.unique or ())
        names = sorted(
            schema.columns, key=lambda n: (grain.index(n) if n in grain else len(grain), n == "is_synthetic")
        )
        return {name: schema.columns[name].dtype.type for name in names}

    @classmethod
    def descriptions(cls) -> dict[str, str]:
        return {name: cls.to_schema().columns[name].description for name in cls.types()}

    @classmethod
    def checked(cls, frame: pl.DataFrame) -> pl.DataFrame:
        # Never a LazyFrame: pandera would skip its value checks without a word.
        return cls.to_schema().validate(frame).select(*cls.types())

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
        return cls.from_parts([cls.part_of_rows(rows)])

    @classmethod
    def from_tuples(cls, rows: Sequence[tuple[Any, ...]]) -> pl.DataFrame:
        return cls.from_parts([cls.part_of_tuples(rows)])

    @classmethod
    def from_parts(cls, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Validating takes about as long for one row as for thousands, so parts are validated together."""
        filled = [part for part in parts if part.height]
        return cls.checked(pl.concat(filled, rechunk=False)) if filled else pl.DataFrame(schema=cls.types())

    @classmethod
    def part_of_rows(cls, rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
        """Not yet validated. Columns that a row leaves out are null."""
        rows, types = list(rows), cls.types()
        if unknown := set().union(*rows) - types.keys():
            raise ValueError(f"{cls.qualified_name()} has no column {sorted(unknown)}")
        return pl.DataFrame({name: [row.get(name) for row in rows] for name in types}, types)

    @classmethod
    def part_of_tuples(cls, rows: Sequence[tuple[Any, ...]]) -> pl.DataFrame:
        """Not yet validated. Values are in the order of `types`."""
        return pl.DataFrame(rows, cls.types(), orient="row")
