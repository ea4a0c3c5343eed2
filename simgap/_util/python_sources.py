"""A team's own Python files, read as text: which they are, and what an error in them says. Nothing here runs them."""

import ast
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product
from pathlib import Path

from simgap._util.files.text import read_text
from simgap._util.jsontext import digest

_TEXT_FILE = re.compile(r"\.(txt|md|prompty?|j2|jinja2?|tmpl|xml|ya?ml|toml|jsonl?|[ct]sv|ini|cfg)")
# A folder of data must not slow every command down.
_MOST_FILES, MOST_BYTES = 200, 1 << 20


def python_files(file: Path, *roots: Path) -> list[Path]:
    """The file, and those under `roots` that it imports, directly or through others."""
    found = [file]
    for path in found:
        for level, name in _imports(read_text(path)):
            for root in path.parents[level - 1 : level] if level else roots:
                found += [module for module in _files_of(root, name) if module not in found]
    return found


def code_digest(reference: str, folder: Path) -> str | None:
    """Of the files that a study's `callable` is made of. None where they are not on this machine."""
    if (files := _own_files(reference, folder)) is None:
        return _installed_digest(reference.rpartition(":")[0])
    return digest(sorted(map(read_text, files))) if files else None


def named_files_digest(reference: str, folder: Path) -> str | None:
    """Of the prompts and settings that a `callable`'s code names, as files or by their folder, if any."""
    return _named_digest(_own_files(reference, folder) or (), folder)


def imported_digest(files: Collection[Path], folder: Path | None) -> str:
    """Of all that these files import from elsewhere; and with `folder`, of the files that any of them names.

    Call once they have run, because they may add to the path that modules are found on.
    """
    own, installed = list(files), dict[str, object]()
    for file in own:
        for level, name in _imports(read_text(file)):
            top = name.partition(".")[0]
            for place in file.parents[level - 1 : level] if level else _places_of(top):
                if is_installed(place):
                    installed[top] = installed.get(top) or _stamps(place, top)
                else:
                    own += [module for module in _files_of(place, name) if module not in own]
    return digest([[read_text(file) for file in own], installed, folder and _named_digest(own, folder)])


def is_installed(path: Path) -> bool:
    """It is Python's, a library's or simgap's own."""
    is_a_library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        is_a_library
        or path.is_relative_to(sysconfig.get_path("stdlib"))
        or path.is_relative_to(Path(__file__).parents[1])
    )


def _places_of(module: str) -> list[Path]:
    """The folders that hold this top-level module."""
    with suppress(ImportError, ValueError):
        if module not in (*sys.stdlib_module_names, "simgap") and (spec := importlib.util.find_spec(module)):
            return [Path(one).parent for one in spec.submodule_search_locations or filter(None, [spec.origin])]
    return []


def _stamps(place: Path, module: str) -> list[int]:
    """Installing a library again gives its files new times, which are far quicker to read than they are."""
    return sorted(path.stat().st_mtime_ns for path in (*place.glob(f"{module}.*"), *(place / module).rglob("*.py")))


def decorated_functions(source: str) -> Iterator[tuple[str, str, str]]:
    """Each one's decorator, its name, and a digest of its code."""
    with suppress(SyntaxError, ValueError):
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                for mark in node.decorator_list:
                    yield ast.unparse(mark).rpartition(".")[2], node.name, digest(ast.unparse(node))


def files_named_in(source: str, folder: Path) -> Iterator[Path]:
    """Those within the folder that this code names, or whose folder it names."""
    for name in _texts(source):
        with suppress(OSError, ValueError):
            if folder.resolve() in (path := folder / name).resolve().parents and not Path(name).is_absolute():
                yield from (one for one in (path, *islice(path.rglob("*"), _MOST_FILES)) if one.is_file())


def _named_digest(files: Iterable[Path], folder: Path) -> str | None:
    named: set[Path] = set()
    for file in files:
        for root, name in product({folder.resolve(), file.parent}, _texts(read_text(file))):
            with suppress(OSError, ValueError):
                path = (root / name).resolve()
                inside = islice(path.rglob("*"), _MOST_FILES) if root in path.parents and path.is_dir() else [path]
                named |= {one for one in inside if _TEXT_FILE.fullmatch(one.suffix) and one.is_file()}
    contents = []
    for path in sorted(named):
        with suppress(OSError), path.open("rb") as opened:
            contents.append(hashlib.sha256(opened.read(MOST_BYTES)).hexdigest())
    return digest(contents) if contents else None


def own_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    report.stack = traceback.StackSummary.from_list(own_frames(report.stack))
    return "".join(report.format()).strip()


def own_frames(stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    """Those that are neither simgap's nor of Python's import machinery."""
    ours = f"{Path(__file__).parents[1]}{os.sep}", "<frozen", importlib.__file__
    return [frame for frame in stack if not frame.filename.startswith(ours)]


def _own_files(reference: str, folder: Path) -> set[Path] | None:
    """None for an installed package."""
    where = reference.rpartition(":")[0]
    if where.endswith(".py"):
        entries, roots = [folder / where], [folder, (folder / where).parent]
    elif entries := list(_files_of(folder, where)):
        roots = [folder]
    else:
        return None
    return {path.resolve() for entry in entries if entry.is_file() for path in python_files(entry, *roots)}


@lru_cache(maxsize=1024)
def _texts(source: str) -> frozenset[str]:
    """The strings in it that could be paths."""
    with suppress(SyntaxError, ValueError):
        values = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
        return frozenset(one for one in values if isinstance(one, str) and re.fullmatch(r"[\w./-]{1,200}", one))
    return frozenset()


def _installed_digest(module: str) -> str | None:
    """All of an installed package counts. Finding a top-level name imports nothing."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(module.partition(".")[0]):
            inside = [path for folder in spec.submodule_search_locations or () for path in Path(folder).rglob("*.py")]
            files = inside or [Path(spec.origin or "")]
            return digest(sorted(read_text(path) for path in files if path.suffix == ".py"))
    return None


def _files_of(root: Path, module: str) -> Iterator[Path]:
    """The files that importing this dotted name would run."""
    for part in filter(None, module.split(".")):
        root /= part
        yield from (path for path in (root / "__init__.py", root.with_name(f"{part}.py")) if path.is_file())


@lru_cache(maxsize=1024)
def _imports(source: str) -> list[tuple[int, str]]:
    """Each name that may be a module, with the number of dots before it."""
    found: list[tuple[int, str]] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                found += [(0, one.name) for one in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(node.level, f"{node.module or ''}.{one.name}") for one in node.names]
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
                found += [(0, str(one.value)) for one in node.args[:1] if isinstance(one, ast.Constant)]
    return found
