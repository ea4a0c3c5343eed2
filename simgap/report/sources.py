"""The pages' scripts and styles. Those in `assets/shared` serve both the report and `simgap view`."""

from collections.abc import Iterable
from importlib.resources import files

_SHARED = ("elements", "numbers", "address", "picker", "episode", "reader", "list")


def asset(package: str, name: str) -> str:
    return files(package).joinpath("assets", *name.split("/")).read_text(encoding="utf-8")


def script(package: str, names: Iterable[str]) -> str:
    """The shared scripts and then the package's own, in one scope."""
    parts = [asset("simgap.report", f"shared/{name}.js") for name in _SHARED]
    parts += [asset(package, f"{name}.js") for name in names]
    return '(() => {\n"use strict";\n' + "\n".join(parts) + "\n})();"


def style(package: str) -> str:
    return asset("simgap.report", "shared/shared.css") + asset(package, "page.css")
