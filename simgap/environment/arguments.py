"""A domain function's arguments, from its type hints and docstring: their schema, and checking a call against it."""

import inspect
from collections.abc import Callable
from functools import cached_property
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, get_type_hints

import docstring_parser
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic_core import to_jsonable_python
from typing_extensions import TypedDict, is_typeddict

from simgap._util.jsontext import Json, Record

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_typed_dict: Any = TypedDict


class BadArguments(ValueError):
    """The call does not fit the function. The text is for the model that made it."""


class Arguments:
    """Raises TypeError for a function whose arguments cannot be described."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, parameters = function, list(inspect.signature(function).parameters.values())
        if not parameters:
            raise TypeError("its first parameter must be `db`")
        self.first = parameters[0].name
        try:
            hints = get_type_hints(function, include_extras=True)
        except Exception as error:
            raise TypeError(f"its type hints cannot be read: {error}") from None
        for parameter in parameters[1:]:
            if parameter.kind not in _NAMED:
                raise TypeError(f"a model passes arguments by name, so it cannot have the parameter `{parameter}`")
            if parameter.name not in hints:
                raise TypeError(f"its parameter {parameter.name} needs a type hint, such as `{parameter.name}: str`")
        self.parameters = {one.name: one.replace(annotation=hints[one.name]) for one in parameters[1:]}

    @cached_property
    def summary(self) -> str:
        """The docstring on one line, without its sections on arguments and results."""
        whole = inspect.getdoc(self._function) or ""
        return " ".join(((self._docstring.description or "") if self._docstring.params else whole).split())

    def schema(self) -> Record:
        described = {one.arg_name: one.description for one in self._docstring.params if one.description}
        properties, required = {}, []
        for name, parameter in self.parameters.items():
            try:
                schema = TypeAdapter(_for_pydantic(parameter.annotation)).json_schema()
                properties[name] = _written_out(schema, schema.pop("$defs", {}))
            except Exception:
                hint = inspect.formatannotation(parameter.annotation)
                known = "str, int, float, bool, Literal, Enum, list, dict, TypedDict or a pydantic model"
                raise TypeError(f"the hint of {name}, {hint}, has no JSON schema. Use {known}.") from None
            if name in described:
                properties[name].setdefault("description", " ".join(described[name].split()))
            if parameter.default is parameter.empty:
                required.append(name)
            else:
                properties[name]["default"] = to_jsonable_python(parameter.default, fallback=str)
        return {"type": "object", "properties": properties, "required": required}

    def signature(self) -> inspect.Signature:
        """As a caller sees it, without `db`."""
        return inspect.Signature([p.replace(annotation=_for_pydantic(p.annotation)) for p in self.parameters.values()])

    def checked(self, given: Record) -> Record:
        """As the hints ask for them, so `"2"` becomes 2 for an int."""
        try:
            return dict(self._adapter.validate_python(given))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
            raise BadArguments("; ".join(problems)) from None

    @cached_property
    def _docstring(self) -> docstring_parser.Docstring:
        return docstring_parser.parse(inspect.getdoc(self._function) or "")

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        fields = {
            name: _for_pydantic(one.annotation if one.default is one.empty else NotRequired[one.annotation])
            for name, one in self.parameters.items()
        }
        strict_names = with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
        return TypeAdapter(strict_names(_typed_dict(self._function.__name__, fields)))


def _for_pydantic(hint: Any) -> Any:
    """With text in `Annotated` as a description, and the TypedDict that pydantic takes before Python 3.12."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin is Annotated:
        notes = (Field(description=note) if isinstance(note, str) else note for note in inner[1:])
        return Annotated[(_for_pydantic(inner[0]), *notes)]
    if is_typeddict(hint):
        fields = {name: _for_pydantic(one) for name, one in get_type_hints(hint, include_extras=True).items()}
        return _typed_dict(hint.__name__, fields, total=hint.__total__)
    if origin is Literal or not inner:
        return hint
    converted = tuple(map(_for_pydantic, inner))
    return (Union if origin is UnionType else origin)[converted if inner[1:] else converted[0]]


def _written_out(schema: Json, definitions: Record) -> Json:
    """Without `$ref`, which several providers refuse in tools, and without pydantic's titles."""
    if isinstance(schema, list):
        return [_written_out(one, definitions) for one in schema]
    if not isinstance(schema, dict):
        return schema
    whole = definitions[schema["$ref"].rpartition("/")[2]] | schema if "$ref" in schema else schema
    written = {}
    for key, value in whole.items():
        if key == "properties":
            written[key] = {name: _written_out(one, definitions) for name, one in value.items()}
        elif key not in ("$ref", "title"):
            written[key] = value if key in ("default", "enum", "const") else _written_out(value, definitions)
    return written
