"""The customer's tools as forms that a person can fill in."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from simgap.collect.refused import Refused
from simgap.jsontext import Json, Record, mended, parse, shown, too_deep

MOST_CHARACTERS = 500


def label_of(name: str) -> str:
    return name.replace("_", " ").capitalize()


def form_of(tool: Record) -> Record:
    function = tool["function"]
    fields = [
        {
            "id": ".".join(path),
            "label": label_of(path[-1]),
            "required": required,
            "options": [one if isinstance(one, str) else shown(one) for one in _options(schema)],
        }
        for path, schema, required in _fields(function.get("parameters", {}))
    ]
    # Only the first paragraph is written for a person.
    about = function.get("description", "").strip().split("\n\n")[0]
    return {"name": function["name"], "label": label_of(function["name"]), "about": about, "fields": fields}


def arguments_of(tool: Record, answers: Mapping[str, str]) -> Record:
    """What a filled-in form says. A field that was left empty is left out."""
    arguments: Record = {}
    for path, schema, required in _fields(tool["function"].get("parameters", {})):
        text = mended(answers.get(".".join(path), "")).strip()
        if len(text) > MOST_CHARACTERS or (required and not text):
            raise Refused(422, f"{label_of(path[-1])} needs between 1 and {MOST_CHARACTERS} characters.")
        if text:
            inner = arguments
            for name in path[:-1]:
                inner = inner.setdefault(name, {})
            inner[path[-1]] = _value(schema, text)
    return arguments


def _fields(
    schema: Record, path: tuple[str, ...] = (), root: Record | None = None
) -> Iterator[tuple[tuple[str, ...], Record, bool]]:
    """Each plain value that the schema asks for: its path, its schema, and whether it must be given."""
    root = root or schema
    for name, given in schema.get("properties", {}).items():
        one = given.get("anyOf", [given])[0]
        one = root.get("$defs", {}).get(one.get("$ref", "").rpartition("/")[2], one)
        if "properties" in one and len(path) < 3:
            yield from _fields(one, (*path, name), root)
        else:
            yield (*path, name), one, not path and name in schema.get("required", ())


def _options(schema: Record) -> list[Json]:
    return [True, False] if schema.get("type") == "boolean" else list(schema.get("enum", ()))


def _value(schema: Record, text: str) -> Json:
    with suppress(ValueError):
        if schema.get("type", "string") != "string" and not too_deep(value := parse(text)):
            return value
    # The tool answers a wrong value as it would a simulator's.
    return [item.strip() for item in text.split(",")] if schema.get("type") == "array" else text
