"""A table is declared once. Its validation, its COMMENTs and its page in the docs all come from that."""

import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pandera.polars as pa
import polars as pl

from simgap.episode.frames import Row, Types, frame_of


def column(description: str, *, null: bool = False, **checks: Any) -> Any:
    return pa.Field(description=description, nullable=null, **checks)


def count(description: str, *, null: bool = False) -> Any:
    return column(description, null=null, ge=0)


def rate(description: str) -> Any:
    return column(description, null=True, ge=0, le=1)


def signed(description: str) -> Any:
    return column(description, null=True, ge=-1, le=1)


def number(description: str) -> Any:
    return column(description, null=True)


def label(description: str, values: Sequence[str] | None = None) -> Any:
    return column(description, null=True, **({"isin": values} if values else {}))


def low(of: str, check: Any = rate) -> Any:
    return check(f"Lower end of the 95% interval for `{of}`.")


def high(of: str, check: Any = rate) -> Any:
    return check(f"Upper end of the 95% interval for `{of}`.")


class Table(pa.DataFrameModel):
    """`grain` is the columns that tell its rows apart, and the docstring is its comment."""

    def __init_subclass__(cls, name: str | None = None, grain: Sequence[str] | None = None) -> None:
        settings = {"name": name or cls.__name__, "strict": True} | ({"unique": list(grain)} if grain else {})
        cls.Config = type("Config", (cls.Config,), settings)
        super().__init_subclass__()  # type: ignore[no-untyped-call]

    @classmethod
    def qualified_name(cls) -> str:
        return str(cls.to_schema().name)

    @classmethod
    def short_name(cls) -> str:
        return cls.qualified_name().rpartition(".")[2]

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    @cache
    def types(cls) -> Types:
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
        """`frame` is never lazy: pandera would skip its value checks without a word."""
        return cls.to_schema().validate(frame).select(*cls.types())

    @classmethod
    def from_rows(cls, rows: Iterable[Row] | Iterable[tuple[Any, ...]]) -> pl.DataFrame:
        return cls.from_parts([frame_of(rows, cls.types())])

    @classmethod
    def from_parts(cls, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Validating takes about as long for one row as for thousands, so parts are validated together."""
        filled = [part for part in parts if part.height]
        return cls.checked(pl.concat(filled, rechunk=False)) if filled else pl.DataFrame(schema=cls.types())
