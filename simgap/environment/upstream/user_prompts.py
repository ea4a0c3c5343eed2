"""The simulator's prompt as a checkout's own source builds it, which in a fork may differ from upstream's."""

import ast
from contextlib import suppress
from pathlib import Path

from simgap._util.files.text import read_text
from simgap._util.plain_text import safe
from simgap._util.progress import console
from simgap.environment.upstream.literals import not_literal, parse_source
from simgap.environment.upstream.source_text import Texts, filled
from simgap.errors import InputError, bad_file

TAU2_SOURCE = "src/tau2/user/user_simulator.py"

_FIELD, _BUILD = "{instruction}", "build_system_prompt"
_TAU1_FIELD = f"\n\nInstruction: {_FIELD}\n"
_GUIDELINES = "global_user_sim_guidelines", "global_user_sim_guidelines_with_persona"
_TAU2_WRAPPER = "{global_user_sim_guidelines}\n\n<scenario>\n{instructions}\n</scenario>"


def tau1_prompt(path: Path) -> str:
    """That of the class which plays the default user strategy, `llm`."""
    module = parse_source(path)
    prompt = _built(path, Texts(path).assign(module.body), _lineage(module))
    if _FIELD not in prompt:
        raise bad_file(path, None, f"the prompt that {_BUILD} returns must hold the instruction")
    return prompt


def tau2_prompt(checkout: Path, guidelines_file: Path) -> str:
    """The guidelines within the source's `SYSTEM_PROMPT`, or within upstream's for a checkout of data alone."""
    wrapper, path = _TAU2_WRAPPER, checkout / TAU2_SOURCE
    if path.is_file():
        wrapper = Texts(path).assign(parse_source(path).body).known.get("SYSTEM_PROMPT", "")
    # Some releases put a persona's guidelines in at a mark. Without a persona there are none.
    guidelines = read_text(guidelines_file).replace("<PERSONA_GUIDELINES>", "")
    fields = dict.fromkeys(_GUIDELINES, guidelines) | {"instructions": _FIELD}
    with suppress(KeyError, ValueError):
        if _FIELD in (prompt := filled(wrapper, fields)):
            return prompt
    _warn(path, "SYSTEM_PROMPT is not a text with only the guidelines and {instructions} to fill in")
    return filled(_TAU2_WRAPPER, fields)


def _warn(path: Path, cause: str) -> None:
    outcome = "so upstream's wording is used for that part. Check user_prompt.md in the pack, and edit it if need be."
    console.print(safe(f"Warning: {path}: {cause}, {outcome}"))


def _lineage(module: ast.Module) -> list[ast.ClassDef]:
    """The simulator's class, then those that it inherits from."""
    classes: dict[str, ast.ClassDef] = {}
    for node in ast.walk(module):
        if isinstance(node, ast.ClassDef):
            classes.setdefault(node.name, node)
    builders = (name for name, node in classes.items() if _method(node))
    name = next((one for one in (_default_class(module), "LLMUserSimulationEnv", *builders) if one in classes), None)
    lineage = []
    while name in classes:
        lineage.append(found := classes.pop(name))
        name = next((base for base in map(ast.unparse, found.bases) if base in classes), None)
    return lineage


def _default_class(module: ast.Module) -> str | None:
    for node in ast.walk(module):
        match node:
            case ast.If(ast.Compare(_, [ast.Eq()], [ast.Attribute(_, "LLM") | ast.Constant("llm")]), body):
                match body[-1]:
                    case ast.Return(ast.Call(ast.Name(name))):
                        return name
    return None


def _method(owner: ast.ClassDef) -> ast.FunctionDef | None:
    return next((node for node in owner.body if isinstance(node, ast.FunctionDef) and node.name == _BUILD), None)


def _built(path: Path, outer: Texts, lineage: list[ast.ClassDef], start: int = 0) -> str:
    found = next(((at, method) for at, owner in enumerate(lineage) if at >= start and (method := _method(owner))), None)
    if found is None:
        raise bad_file(path, None, f"the simulator's class should have a method {_BUILD}")
    at, method = found
    texts = Texts(path, outer.known)
    for owner in reversed(lineage):
        texts.assign(owner.body, "self.")
    for name in [argument.arg for argument in method.args.args[1:2]]:
        texts.known[name] = _FIELD
        if "super()" in ast.unparse(method):
            inherited = _built(path, outer, lineage, at + 1)
            texts.known |= {f"super().{_BUILD}({given})": inherited for given in (name, f"{name}={name}")}
    *steps, last = method.body
    if not isinstance(last, ast.Return) or last.value is None:
        raise not_literal(path, last)
    try:
        return texts.assign(steps).of(last.value)
    except InputError:
        parts = last.value.values if isinstance(last.value, ast.JoinedStr) else []
        if sum(isinstance(part, ast.FormattedValue) for part in parts) != 1:
            raise
        _warn(path, f"line {last.lineno}: code fills the prompt's one field, and is never run")
        return "".join(str(part.value) if isinstance(part, ast.Constant) else _TAU1_FIELD for part in parts)
