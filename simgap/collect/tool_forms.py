"""The customer's tools as forms that a person can fill in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from simgap._util.jsontext import Json, Record, as_json_text, mended, parse, too_deep
from simgap.collect.refused import Refused
from simgap.episode import Call

MOST_CHARACTERS = 500


class _Field(NamedTuple):
    """One plain value that a tool's schema asks for."""

    path: tuple[str, ...]
    schema: Record
    required: bool


def form_of(tool: Record) -> Record:
    function, fields = tool["function"], _fields_of(tool)
    spellings = _spellings(tool, fields)
    inputs = [
        {
            "id": ".".join(path),
            "label": _label(path[-1], spellings),
            "about": _about(schema),
            "required": required,
            "options": [one if isinstance(one, str) else as_json_text(one) for one in _options(schema)],
            "type": schema.get("type"),
        }
        for path, schema, required in fields
    ]
    # Only the first paragraph is written for a person.
    about = function.get("description", "").strip().split("\n\n")[0]
    return {"name": function["name"], "label": _label(function["name"], spellings), "about": about, "fields": inputs}


def summary_of(call: Call, tools: Sequence[Record]) -> str:
    """A call as its person sees it in the chat: what they did, and with what."""
    tool = next((tool for tool in tools if tool["function"]["name"] == call.name), None)
    label = _label(call.name, _spellings(tool, _fields_of(tool)) if tool else {})
    given = ", ".join(_values(call.parsed_arguments() or {}))
    return f"{label}: {given}" if given else label


def arguments_of(tool: Record, answers: Mapping[str, str]) -> Record:
    """What a filled-in form says. A field that was left empty is left out."""
    arguments: Record = {}
    fields, needed = _fields_of(tool), tool["function"].get("parameters", {}).get("required", ())
    for path, schema, required in fields:
        text = mended(answers.get(".".join(path), "")).strip()
        if len(text) > MOST_CHARACTERS or (required and not text):
            label = _label(path[-1], _spellings(tool, fields))
            raise Refused(422, f"{label} needs between 1 and {MOST_CHARACTERS} characters.")
        # An object that the tool needs is sent even when all of its fields keep their defaults.
        if len(path) > 1 and path[0] in needed:
            arguments.setdefault(path[0], {})
        if text:
            inner = arguments
            for name in path[:-1]:
                inner = inner.setdefault(name, {})
            inner[path[-1]] = _value(schema, text)
    return arguments


def _fields_of(tool: Record) -> list[_Field]:
    root = tool["function"].get("parameters", {})
    return list(_fields(root, root, (), True))


def _fields(schema: Record, root: Record, path: tuple[str, ...], is_needed: bool) -> Iterator[_Field]:
    for name, given in schema.get("properties", {}).items():
        one = given.get("anyOf", [given])[0]
        one = root.get("$defs", {}).get(one.get("$ref", "").rpartition("/")[2], one)
        required = is_needed and name in schema.get("required", ())
        if "properties" in one and len(path) < 3:
            yield from _fields(one, root, (*path, name), required)
        else:
            described = {key: given[key] for key in ("description", "default") if key in given}
            yield _Field((*path, name), one | described, required)


def _spellings(tool: Record, fields: list[_Field]) -> dict[str, str]:
    """Words such as SIM and Wi-Fi as the tool's own descriptions write them, by how a name would."""
    text = " ".join(part.get("description", "") for part in (tool["function"], *(field.schema for field in fields)))
    words = re.findall(r"\b[A-Z][a-z]*-?[A-Z][A-Za-z]*\b", text)
    return {word.replace("-", "").lower(): word for word in words}


def _label(name: str, spellings: Mapping[str, str]) -> str:
    label = " ".join(spellings.get(word, word) for word in name.split("_"))
    return label[:1].upper() + label[1:]


def _about(schema: Record) -> str:
    default = "" if schema.get("default") is None else ", ".join(_values(schema["default"]))
    parts = (
        schema.get("description", ""),
        ("Put commas between several." if schema.get("type") == "array" else ""),
        default and f"If left empty: {default}",
    )
    return " ".join(filter(None, parts))


def _values(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values(inner)
    else:
        yield ("Yes" if value else "No") if isinstance(value, bool) else str(value)


def _options(schema: Record) -> list[Json]:
    return [True, False] if schema.get("type") == "boolean" else list(schema.get("enum", ()))


def _value(schema: Record, text: str) -> Json:
    with suppress(ValueError):
        if schema.get("type", "string") != "string" and not too_deep(value := parse(text)):
            return value
    # The tool answers a wrong value as it would a simulator's.
    return [item.strip() for item in text.split(",")] if schema.get("type") == "array" else text
