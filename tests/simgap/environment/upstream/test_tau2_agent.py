from typing import Literal

import pytest
from pydantic import create_model

from simgap.environment.upstream.tau2_agent import tool_definitions
from simgap.errors import InputError


def read(tmp_path, source):
    (tmp_path / "tools.py").write_text(source, encoding="utf-8")
    return tool_definitions(tmp_path / "tools.py")


def with_signature(arguments):
    return f"class Tools:\n  @is_tool(ToolType.READ)\n  def look(self, {arguments}): ..."


def test_optional_arguments_and_choices_get_the_schema_that_pydantic_gives_real_hints(tmp_path):
    source = "a: Literal['x', 'y'], b: Dict[str, Union[int, bool]], c: Optional[str] = None, *, d: None | float = -1.5"
    real = {"a": Literal["x", "y"], "b": dict[str, int | bool], "c": (str | None, None), "d": (None | float, -1.5)}
    schema = create_model("parameters", **real).model_json_schema()
    assert read(tmp_path, with_signature(source))[0]["function"] == {
        "name": "look",
        "description": "look",
        "parameters": schema,
    }


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a: List['exit()']", "is not built in"),
        ("a: Unknown", "nor in data_model.py"),
        ("a: str[int]", "cannot be read"),
        ("a: str = today()", "this is code"),
        ("**more", "kwargs"),
        ("__base__: str", "starts with _"),
    ],
)
def test_a_signature_that_is_not_plain_is_refused_with_its_line(tmp_path, arguments, cause):
    with pytest.raises(InputError, match=f"tools.py: line 3: .*{cause}"):
        read(tmp_path, with_signature(arguments))
