"""From users' files to episodes and participants in the store. Called, this package is `simgap.api.ingest`."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _Callable(ModuleType):
    """The Python API's `simgap.ingest(...)` has this package's name, and importing the package takes that over."""

    def __call__(self, *paths: Any, **flags: Any) -> Any:
        return import_module("simgap.api").ingest(*paths, **flags)


sys.modules[__name__].__class__ = _Callable
