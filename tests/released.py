"""All that simgap offers to programs, as a flat list of names. `python -m tests.released` prints it."""

import inspect
import re
from enum import EnumType
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import get_args

import typer

import simgap
from flows.cli import app
from schemas.dictionary import published_tables
from simgap.collect.app import create_app
from simgap.study.settings import Section, Study

PATHS = ("flows.nightly.nightly", "simgap.simulation.cells.current_cell")

ANY_TEXT = "<text>"


def commands(command=None, name="simgap"):
    command = command or typer.main.get_command(app)
    yield f"command {name}"
    position = 0
    for parameter in command.params:
        kind = parameter.type_descriptor.annotation
        choices = [choice.value for choice in kind] if isinstance(kind, EnumType) else [ANY_TEXT] * (kind is str)
        if parameter.param_type_name == "argument":
            position += 1
            yield f"command {name} <argument {position}>"
            continue
        for flag in (*parameter.opts, *parameter.secondary_opts):
            yield from (f"command {name} {flag} {choice}".strip() for choice in ("", *choices))
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def settings(section=Study, prefix=""):
    def sections_in(hint):
        if isinstance(hint, type) and issubclass(hint, Section):
            yield hint
        for inner in get_args(hint):
            yield from sections_in(inner)

    for name, field in section.model_fields.items():
        yield f"setting {prefix}{name}"
        for inner in sections_in(field.annotation):
            yield from settings(inner, f"{prefix}{name}.")


def routes():
    setup = SimpleNamespace(secrets=SimpleNamespace(key=""), settings=SimpleNamespace(requests_per_minute=1))
    for route in create_app(SimpleNamespace(setup=setup)).routes:
        yield from (f"route {method} {route.path}" for method in route.methods)
        actions = inspect.getclosurevars(route.endpoint).nonlocals.get("handlers", ())
        yield from (f"route POST /api/{action}" for action in actions)


def columns():
    for table in published_tables():
        yield from (f"column {table.qualified_name()}.{name} {kind}" for name, kind in table.types().items())


def python():
    def parameters(name, function):
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            yield f"python {name} parameter {position} {parameter.name}"

    for name in simgap.__all__:
        offered = getattr(simgap, name)
        yield f"python simgap.{name}"
        if inspect.isfunction(offered) or hasattr(offered, "_fields"):
            yield from parameters(f"simgap.{name}", offered)
        elif hasattr(offered, "exit_status"):
            yield f"python simgap.{name} exit status {offered.exit_status}"
    for path in PATHS:
        yield f"python {path} {type(resolve_name(path)).__name__}"
    yield from parameters(PATHS[0], resolve_name(PATHS[0]).fn)
    yield f"python {PATHS[0]} is named {resolve_name(PATHS[0]).name}"
    yield from parameters("simgap.simulation.cells.Cell", resolve_name("simgap.simulation.cells.Cell"))


def offered():
    lines = (*commands(), *settings(), *routes(), *columns(), *python())
    return sorted({re.sub(r"\s+", " ", line) for line in lines})


if __name__ == "__main__":
    print(*offered(), sep="\n")
