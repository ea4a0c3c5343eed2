"""What τ²'s domains share: records with a fixed shape, and two sides that are kept in step."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime

import msgspec
from msgspec import Struct

from simgap._util.jsontext import Json, Record
from simgap.environment.database import Database, Tables
from simgap.environment.domain import BenchmarkDomain, BrokenContract, DomainFacts, Result
from simgap.environment.policy import PolicyRule
from simgap.environment.rules import TAU2
from simgap.environment.tools import Check, DomainFunction, Refusal

Shapes = Mapping[str, type[Struct]]


class Tau2Domain(BenchmarkDomain):
    def __init__(
        self,
        functions: Iterable[DomainFunction | PolicyRule],
        facts: DomainFacts,
        shapes: Shapes,
        customers_shapes: Shapes | None = None,
        after_call: Callable[[Tables], None] = lambda _: None,
    ) -> None:
        """`shapes` has each table's records, and `customers_shapes` each part of the customer's own database."""
        super().__init__(TAU2, functions, facts, shapes)
        self.shapes, self.customers_shapes, self._after_call = shapes, customers_shapes or {}, after_call
        self.needs_user_db = bool(customers_shapes)

    def refusal_text(self, tool: str, refusal: Refusal) -> str:
        return (text := str(refusal))[0].upper() + text[1:]

    def call(self, db: Database, function: DomainFunction, arguments: Record) -> Result:
        with db.transaction() as tables:
            result = self._answer(tables, function, arguments)
            if not (result.failed or isinstance(function, Check)):
                self._after_call(tables)
            return result

    def run_expected(self, db: Database, name: str, arguments: Record) -> None:
        # Without keeping the two sides in step, so a perfect episode often has no state match.
        super().call(db, self.tools[name], arguments)

    def load(self, db: Database, data: Record) -> None:
        agents = data.get("agent_data") or {}
        try:
            listed = {name: self.table(name, records) for name, records in agents.items() if isinstance(records, list)}
            with db.transaction() as tables:
                for name in listed:
                    tables[name] = {}
            super().load(db, data | {"agent_data": agents | listed})
            with db.transaction() as tables:
                for name, records in (agents | listed).items():
                    tables[name].update({key: _as_printed(tables[name][key], self.shapes[name]) for key in records})
                tables.update(self.customers_database({name: tables[name] for name in self.customers_shapes}))
                self._after_call(tables)
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise BrokenContract(f"its initialization_data does not fit the database: {error}") from None

    def table(self, name: str, records: Record | list[Record]) -> Record:
        """One of upstream's tables, as a pack holds it. Raises msgspec.ValidationError."""
        if isinstance(records, dict):
            return {key: _as_printed(record, self.shapes[name]) for key, record in records.items()}
        printed = (_as_printed(record, self.shapes[name]) for record in records)
        return {next(iter(record.values())): record for record in printed}

    def customers_database(self, parts: Record) -> Record:
        return {name: _as_printed(parts.get(name, {}), shape) for name, shape in self.customers_shapes.items()}


def _as_printed(record: Json, shape: type[Struct]) -> Json:
    checked = msgspec.convert(msgspec.to_builtins(record), shape, strict=False)
    return json.loads(json.dumps(msgspec.to_builtins(checked, builtin_types=[date, datetime]), default=str))
