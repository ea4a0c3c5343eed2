"""Where two JSON values differ, down to the field."""

from collections.abc import Iterator
from typing import NamedTuple

from simgap._util.jsontext import ABSENT, Json, Record, as_json_text, canonical, same
from simgap.environment.database import Database, Key

# Deeper than any record goes; a model's arguments may go on far enough to exhaust the stack.
_MAX_DEPTH = 12


class Difference(NamedTuple):
    """Values are JSON text, or None on the side that has no such field."""

    path: str
    expected: str | None
    actual: str | None


def differences(expected: Json, actual: Json, path: str = "", depth: int = 0) -> Iterator[Difference]:
    if same(expected, actual):
        return
    if depth < _MAX_DEPTH and isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            inner = f"{path}.{key}" if path else key
            yield from differences(expected.get(key, ABSENT), actual.get(key, ABSENT), inner, depth + 1)
    elif depth < _MAX_DEPTH and _holds_records(expected) and _holds_records(actual):
        for at in range(max(len(expected), len(actual))):
            left, right = (side[at] if at < len(side) else ABSENT for side in (expected, actual))
            yield from differences(left, right, f"{path}[{at}]", depth + 1)
    else:
        yield Difference(path, *(None if side is ABSENT else as_json_text(side) for side in (expected, actual)))


def state_differences(expected: Database, actual: Database) -> Iterator[tuple[Key, Difference]]:
    for key in sorted(actual.changed_from(expected)):
        for difference in differences(expected.get(*key), actual.get(*key)):
            yield key, difference


def same_but_for_artifacts(expected: Database, actual: Database, unordered: tuple[str, ...]) -> bool:
    """Equal once the grader's known artifacts are forgiven: 250 against 250.0, and the order in `unordered` fields."""
    for key in actual.changed_from(expected):
        first, second = fields_of(expected.get(*key)), fields_of(actual.get(*key))
        # Field by field, because the first that differs is nearly always a real difference.
        if first.keys() != second.keys() or any(
            value != second[name] and _lenient(value, unordered, name) != _lenient(second[name], unordered, name)
            for name, value in first.items()
        ):
            return False
    return True


def fields_of(record: Json) -> Record:
    """A record that is no dict counts as one field without a name."""
    return {} if record is ABSENT else record if isinstance(record, dict) else {"": record}


def _holds_records(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _lenient(value: Json, unordered: tuple[str, ...], name: str = "") -> Json:
    if isinstance(value, dict):
        return {key: _lenient(item, unordered, key) for key, item in value.items()}
    if isinstance(value, list):
        items = [_lenient(item, unordered) for item in value]
        return sorted(items, key=canonical) if name in unordered else items
    if isinstance(value, float):
        # Six places drop the noise of a sum taken in another order, and keep every cent.
        rounded = round(value, 6)
        return int(rounded) if rounded.is_integer() else rounded
    return value
