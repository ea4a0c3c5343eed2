"""The tool definitions and prompt wrapper that tau2-bench builds in code, rebuilt from its source, which is not run."""

import ast
from pathlib import Path
from typing import Any

import docstring_parser
from pydantic import Field, create_model

from simgap._util.jsontext import Record
from simgap.environment.upstream.literals import literal, parse_source
from simgap.environment.upstream.source_types import SourceTypes
from simgap.errors import bad_file

TOOLS_SOURCE, PROMPT_SOURCE = "src/tau2/domains/{}/tools.py", "src/tau2/agent/llm_agent.py"


def tool_sources(domain: str, has_user_tools: bool) -> dict[str, str]:
    """Each of a pack's files of tools, with the source that it is read from."""
    ours = TOOLS_SOURCE.format(domain)
    return {"tools.json": ours} | (
        {"user_tools.json": ours.replace("tools.py", "user_tools.py")} if has_user_tools else {}
    )


def agent_files(checkout: Path, domain: str) -> Record:
    """A pack's files of tools and its `agent_prompt.md`, each where the checkout has its source file."""
    sources, prompt = (
        {name: checkout / path for name, path in tool_sources(domain, True).items()},
        checkout / PROMPT_SOURCE,
    )
    files: Record = {name: tool_definitions(path) for name, path in sources.items() if path.is_file()}
    return files | ({"agent_prompt.md": prompt_wrapper(prompt)} if prompt.is_file() else {})


def tool_definitions(path: Path) -> list[Record]:
    """One for each method marked `@is_tool`, in the order of the source."""
    types = SourceTypes(path.with_name(path.name.replace("tools", "data_model")))
    definitions = {
        method.name: _definition(path, method, types)
        for toolkit in parse_source(path).body
        if isinstance(toolkit, ast.ClassDef)
        for method in toolkit.body
        if isinstance(method, ast.FunctionDef)
        and any(ast.unparse(decorator).startswith("is_tool(") for decorator in method.decorator_list)
    }
    if not definitions:
        raise bad_file(path, None, "has no method marked @is_tool(…)")
    return list(definitions.values())


def prompt_wrapper(path: Path) -> str:
    assigned = {ast.unparse(n.targets[0]): n.value for n in parse_source(path).body if isinstance(n, ast.Assign)}
    try:
        template, instruction = (literal(path, assigned[name]) for name in ("SYSTEM_PROMPT", "AGENT_INSTRUCTION"))
        wrapper: str = template.format(agent_instruction=instruction, domain_policy="{policy}")
    except (LookupError, ValueError, AttributeError, TypeError):
        wrapper = ""
    if "{policy}" not in wrapper:
        cause = "should assign the texts AGENT_INSTRUCTION and SYSTEM_PROMPT, the second with {domain_policy}"
        raise bad_file(path, None, f"{cause} and no other field but {{agent_instruction}}")
    return wrapper


def _definition(path: Path, method: ast.FunctionDef, types: SourceTypes) -> Record:
    docstring, signature = docstring_parser.parse(ast.get_docstring(method, clean=False) or ""), method.args
    described = {parameter.arg_name: parameter.description for parameter in docstring.params}
    defaults = [*[None] * (len(signature.args) - len(signature.defaults)), *signature.defaults, *signature.kw_defaults]
    _self, *parameters = zip([*signature.args, *signature.kwonlyargs], defaults, strict=True)
    try:
        # pydantic would take a name with an underscore for one of its own options.
        if signature.vararg or signature.kwarg or any(one.arg.startswith("_") for one, _ in parameters):
            raise TypeError("it takes *args, **kwargs or a name that starts with _")
        fields: Record = {
            one.arg: (
                types.of(path, one.annotation) if one.annotation else Any,
                Field(literal(path, default) if default else ..., description=described.get(one.arg)),
            )
            for one, default in parameters
        }
        schema = create_model("parameters", **fields).model_json_schema()
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise bad_file(path, f"line {method.lineno}", f"the tool {method.name} cannot be read: {error}") from None
    description = "\n\n".join(filter(None, (docstring.short_description, docstring.long_description))) or method.name
    return {"type": "function", "function": {"name": method.name, "description": description, "parameters": schema}}
