"""Checkouts written from packs in upstream's layout, and a loopback server that stands for GitHub and Hugging Face."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from textwrap import indent
from typing import ClassVar

from simgap._util.files.text import read_json
from simgap.environment.upstream.download import pins
from tests.support import shared

TAU2_TOOLS, TAU2_PROMPT = "src/tau2/domains/retail/tools.py", "src/tau2/agent/llm_agent.py"
TRAP = "raise SystemExit('the checkout was run')\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")


def write_checkout(root, pack, variant=""):
    folder = root / "tau_bench" / "envs" / pack.manifest.domain
    for name, table in pack.tables.items():
        write(folder / "data" / f"{name}{variant}.json", table)
    tasks = [
        f"Task(annotator='0', user_id={t.user_id!r}, instruction={t.instruction!r}, "
        f"outputs={list(t.outputs)}, actions=["
        + "".join(f"Action(name={a.name!r}, kwargs={a.arguments!r})," for a in t.actions)
        + "]),\n"
        for t in pack.tasks.values()
    ]
    write(folder / f"tasks_test{variant}.py", f"from nowhere import Action, Task\n\nTASKS = [\n{''.join(tasks)}]\n")
    write(folder / "wiki.md", (pack.folder / "policy.md").read_text())
    write(folder / "tools" / "__init__.py", TRAP)
    for tool in pack.tool_definitions:
        write(
            folder / "tools" / f"{tool['function']['name']}.py",
            f"{TRAP}class T:\n  def get_info():\n    return {tool!r}\n",
        )
    prompt = (pack.user_prompt or "Act.\n\nInstruction: {instruction}\n").replace(
        "\n\nInstruction: {instruction}\n", "{shown}"
    )
    method = "class U:\n  def build_system_prompt(self):\n    shown = 1\n    return f{!r}\n"
    write(folder.parent / "user.py", TRAP + method.format(prompt) + method.format("another {shown}"))
    return root


def hint(schema):
    if "enum" in schema:
        return f"Literal{schema['enum']}"
    if "anyOf" in schema:
        return " | ".join(map(hint, schema["anyOf"]))
    if "items" in schema:
        return f"List[{hint(schema['items'])}]"
    plain = {"string": "str", "integer": "int", "number": "float", "object": "dict", "boolean": "bool", "null": "None"}
    return plain.get(schema.get("type")) or schema["$ref"].split("/")[-1]


def data_model_source(definitions):
    """The enums and pydantic models that these definitions refer to."""
    source = TRAP
    for name, schema in {
        n: s for d in definitions for n, s in d["function"]["parameters"].get("$defs", {}).items()
    }.items():
        base = (
            "str, Enum" if "enum" in schema else "BaseModelNoExtra" if "additionalProperties" in schema else "BaseModel"
        )
        lines = [repr(schema["description"])] if "description" in schema else []
        lines += [f"V_{value} = {value!r}" for value in schema.get("enum", ())]
        for field, one in schema.get("properties", {}).items():
            default = f"{hint(one)}.V_{one['default']}" if "$ref" in one else repr(one.get("default", ...))
            default = default.replace("Ellipsis", "...")
            lines.append(f"{field}: {hint(one)} = Field({default}, description={one['description']!r})")
        source += f"class {name}({base}):\n" + indent("\n".join(lines), "    ") + "\n"
    return source


def tools_source(definitions):
    """A toolkit whose signatures and Google-style docstrings say what these definitions say."""
    methods = ["def _helper(self, a: Order): ...", "# @is_tool(ToolType.THINK)\ndef think(self, thought: str): ..."]
    for number, tool in enumerate(definition["function"] for definition in definitions):
        arguments, described = ["self"], ""
        for name, schema in tool["parameters"]["properties"].items():
            arguments.append(f"{name}: {hint(schema)}" + (f" = {schema['default']!r}" if "default" in schema else ""))
            if "description" in schema:
                described += f"    {name}: " + schema["description"].replace("\n", "\n             ") + "\n"
        # Upstream puts a blank line after the first, whether or not the docstring has one.
        text = "\n" * (number % 2) + tool["description"].replace("\n\n", "\n", 1) + "\n\n"
        text += f"Args:\n{described}\n" * bool(described) + "Returns:\n    str: It.\n\nRaises:\n    ValueError: If not."
        body = indent(f'"""{text}\n"""\nreturn 1', "    ")
        methods.append(f"@is_tool(ToolType.READ)\ndef {tool['name']}({', '.join(arguments)}) -> Order:\n{body}")
    return f"{TRAP}class Tools(ToolKitBase):\n" + indent("\n\n".join(methods), "    ") + "\n"


def write_tau2_checkout(root, source=True):
    """The reference pack's data and, with `source`, code that builds its tools and wrapper. The splits are made up."""
    reference, data = shared("benchmarks", "tau2-retail"), root / "data" / "tau2"
    ids = [task["id"] for task in json.loads((reference / "tasks.json").read_text())]
    write(data / "domains/retail/tasks.json", [{"id": id_, "user_scenario": {"instructions": "Ask."}} for id_ in ids])
    write(data / "domains/retail/split_tasks.json", {"train": ids[40:], "test": ids[39::-1], "base": ids})
    write(data / "domains/retail/db.json", {"users": {}, "orders": {}, "products": {}})
    write(data / "domains/retail/policy.md", (reference / "policy.md").read_text())
    write(data / "user_simulator/simulation_guidelines.md", "Act.")
    if source:
        write(root / TAU2_TOOLS, tools_source(json.loads((reference / "tools.json").read_text())))
        wrapper = (reference / "agent_prompt.md").read_text()
        instruction = wrapper.partition("<instructions>\n")[2].partition("\n</instructions>")[0]
        template = wrapper.replace(instruction, "{agent_instruction}").replace("{policy}", "{domain_policy}")
        texts = {"AGENT_INSTRUCTION": instruction, "SYSTEM_PROMPT": template, "SYSTEM_PROMPT_SOLO": "{ticket}"}
        write(
            root / TAU2_PROMPT, TRAP + "".join(f'{name} = """\n{text}\n""".strip()\n' for name, text in texts.items())
        )
    return root


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{k}" = {_toml(v)}' for k, v in reversed(value.items()) if v is not None) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d [\d:]+", value):
        return value.replace(" ", "T")
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_upstream(value):
    """With other key orders, whole numbers for floats, and no nulls. The order of a table's records stays."""
    if isinstance(value, dict):
        is_record = {"user_id", "flight_number", "source", "payment_id", "zip"} & value.keys()
        return {k: _as_upstream(v) for k, v in (reversed if is_record else iter)(value.items()) if v is not None}
    if isinstance(value, list):
        return list(map(_as_upstream, value))
    return int(value) if isinstance(value, float) else value


def write_tau2_domain(root, pack):
    """Airline or telecom, in the forms that upstream is described to keep them in."""
    name, read = pack.manifest.domain, lambda file: read_json(pack.path(file))
    folder, source = root / "data/tau2/domains" / name, root / "src/tau2/domains" / name
    tasks = [
        {
            "id": task["id"],
            "user_scenario": {"instructions": "Ask."},
            "initial_state": {"initialization_actions": task.get("initialization_actions")},
            "evaluation_criteria": task | {"communicate_info": task["outputs"], "nl_assertions": task["assertions"]},
        }
        for task in read("tasks_full.json" if name == "telecom" else "tasks.json")
    ]
    write(folder / "tasks.json", tasks)
    write(folder / "split_tasks.json", read("splits.json"))
    guidelines = pack.user_prompt.partition("\n\n<scenario>")[0]
    write(root / f"data/tau2/user_simulator/simulation_guidelines{'_tools' * (name == 'telecom')}.md", guidelines)
    for prefix, definitions in (("", pack.tool_definitions), ("user_", pack.user_tool_definitions)):
        if definitions:
            write(source / f"{prefix}tools.py", tools_source(definitions))
            write(source / f"{prefix}data_model.py", data_model_source(definitions))
    if name == "airline":
        write(folder / "db.json", _as_upstream(read("db.json")))
        write(folder / "policy.md", pack.policy)
        return root
    write(folder / "db.toml", "".join(f"{k} = {_toml(list(v.values()))}\n" for k, v in read("db.json").items()))
    write(folder / "user_db.toml", "[device]\nbattery_level = 80\n")
    for file, text in (("manual", pack.policy), ("workflow", pack.path("policy_workflow.md").read_text())):
        main, support = re.findall(r"<(?:main|tech_support)_policy>\n(.*?)\n</(?:main|tech_support)_", text, re.DOTALL)
        write(folder / "main_policy.md", main)
        write(folder / f"tech_support_{file}.md", support)
    return root


class Files(SimpleHTTPRequestHandler):
    """Static files, and for the data set a gate like Hugging Face's."""

    seen: ClassVar[list] = []

    def send_head(self):
        self.seen.append(self.path)
        if "datasets" in self.path and self.headers["Authorization"] != "Bearer hf_mine":
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        return super().send_head()

    def end_headers(self):
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"abc"')
        super().end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(tmp_path, monkeypatch):
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in ("SIMGAP_MIRROR", "HF_ENDPOINT"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    yield server
    server.shutdown()
    server.server_close()


def publish(tmp_path, repository, write_to, monkeypatch):
    """Serve a checkout, pinned by git's ids of our own files, since upstream's bytes are not here."""
    root = write_to(tmp_path / "site" / repository / pins()[repository]["commit"])
    files = {path: digest for path, digest in pins()[repository]["files"].items() if path.startswith("historical")}
    for path in (*root.glob("tau_bench/**/*.*"), *root.glob("data/**/*.*")):
        content = path.read_bytes()
        files[path.relative_to(root).as_posix()] = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    monkeypatch.setitem(pins()[repository], "files", files)
    return root
