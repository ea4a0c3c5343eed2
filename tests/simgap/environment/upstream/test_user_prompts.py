import pytest

from simgap.environment.upstream.user_prompts import TAU2_SOURCE, tau1_prompt, tau2_prompt
from simgap.errors import InputError
from tests.upstream import write

UPSTREAM = r"""
raise SystemExit("never run")
RULES = "Be brief."
class LLMUserSimulationEnv(Base):
    tone = "calm"
    def build_system_prompt(self, instruction):
        shown = ("\n\nInstruction: " + instruction + "\n") if instruction is not None else ""
        return f"Act.{shown}Go."
"""
DEFAULT = """
def load_user(strategy):
    if strategy == UserStrategy.LLM:
        return Ours(model=model)
"""


def ours(*lines):
    body = "".join(f"        {line}\n" for line in lines)
    return f"class Ours(LLMUserSimulationEnv):\n    tone = 'rude'\n    def build_system_prompt(self, goal):\n{body}"


@pytest.fixture
def prompt(tmp_path):
    def prompt(source):
        write(tmp_path / "user.py", source)
        return tau1_prompt(tmp_path / "user.py")

    return prompt


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (UPSTREAM, "Act.\n\nInstruction: {instruction}\nGo."),
        (UPSTREAM.replace("Instruction: ", "Your goal: "), "Act.\n\nYour goal: {instruction}\nGo."),
        (ours("return f'Unused {goal}'") + UPSTREAM, "Act.\n\nInstruction: {instruction}\nGo."),
        (UPSTREAM + ours("return f'Be {self.tone}: {goal} {RULES}'") + DEFAULT, "Be rude: {instruction} Be brief."),
        (UPSTREAM + ours("return ' Do {what} '.strip().format(what=goal)") + DEFAULT, "Do {instruction}"),
        (
            UPSTREAM
            + ours("text = super().build_system_prompt(goal)", "if goal:", "  text += '!'", "return text")
            + DEFAULT,
            "Act.\n\nInstruction: {instruction}\nGo.!",
        ),
    ],
    ids=["upstream", "own lead-in", "another class first", "own class", "template", "inherited"],
)
def test_a_tau1_forks_prompt_is_the_one_that_its_default_simulator_builds(prompt, capsys, source, expected):
    assert (prompt(source), capsys.readouterr().err) == (expected, "")


def test_a_prompt_that_code_builds_is_never_guessed_in_silence(prompt, capsys):
    assert prompt(ours("return f'Act.{load(goal)}'")) == "Act.\n\nInstruction: {instruction}\n"
    assert "Check user_prompt.md" in " ".join(capsys.readouterr().err.split())
    with pytest.raises(InputError, match=r"user.py: line 4: this is code"):
        prompt(ours("return f'{persona()} {goal}'"))
    with pytest.raises(InputError, match="this is code"):
        prompt(ours("text = goal", *["text += text"] * 40, "return text"))
    with pytest.raises(InputError, match="must hold the instruction"):
        prompt(ours("return 'Act.'"))


def test_a_tau2_fork_keeps_its_own_wrapper_or_is_told_that_it_does_not(tmp_path, capsys):
    write(guidelines := tmp_path / "guidelines.md", "Act {so}.")
    write(tmp_path / TAU2_SOURCE, 'SYSTEM_PROMPT = " {global_user_sim_guidelines} Goal: {instructions}".strip()')
    assert tau2_prompt(tmp_path, guidelines) == "Act {so}. Goal: {instruction}"
    write(tmp_path / TAU2_SOURCE, "SYSTEM_PROMPT = load()")
    assert tau2_prompt(tmp_path, guidelines) == "Act {so}.\n\n<scenario>\n{instruction}\n</scenario>"
    assert "SYSTEM_PROMPT" in capsys.readouterr().err
