"""The simulator's system prompt."""

import re
from collections.abc import Mapping

from simgap._util.jsontext import as_json_text
from simgap.environment.pack import Pack
from simgap.episode import STOP
from simgap.episode.survey import QUESTIONS
from simgap.study.settings import SimulatorSettings

DEFAULT = """\
Play a customer who has opened a chat with a company's support agent. Your brief is below. The agent
cannot see it.

<brief>
{instruction}
</brief>

Write only the customer's next message, in your own words and in the manner that the brief describes.
Give a detail when the agent needs it, not before. If you are asked for something that the brief does
not tell you, say that you do not know; never make up an id, an email or an address.

When all that you came for has been done, or clearly cannot be, send ###STOP### and nothing else. If you
have just agreed to a change, wait until the agent says that it is made."""


def main_prompt(pack: Pack | None, simulator: SimulatorSettings) -> str:
    return simulator.prompt or (pack.user_prompt if pack else None) or DEFAULT


def user_prompt_template(pack: Pack | None, simulator: SimulatorSettings) -> str:
    """The whole prompt, with {instruction} and {persona} still to fill in."""
    parts = [main_prompt(pack, simulator)]
    if simulator.end_token:
        parts[0] = parts[0].replace(STOP, simulator.end_token)
    if simulator.persona:
        parts.append(_background(simulator.persona))
    if simulator.prompt_addition:
        parts.append(simulator.prompt_addition)
    if simulator.personas and not any("{persona}" in part for part in parts):
        parts.append("{persona}")
    return "\n\n".join(parts)


def filled_in(template: str, instruction: str, persona: Mapping[str, str]) -> str:
    values = {"{instruction}": instruction} | ({"{persona}": _background(persona)} if persona else {})
    return re.sub(r"\{\w+\}", lambda field: values.get(field[0], field[0]), template)


def _background(persona: Mapping[str, object]) -> str:
    traits = "; ".join(f"{name}: {value}" for name, value in sorted(persona.items()))
    return f"Write as a customer of this background would ({traits})."


def survey_prompt() -> str:
    questions = (f"{name}: {q.text} Options: {as_json_text(list(q.options))}" for name, q in QUESTIONS.items())
    return (
        "The chat is over, and this message is not from the agent. As the customer you played, fill in this survey.\n\n"
        + "\n".join(questions)
        + "\n\nReply with one JSON object that maps each id to one of its options, copied exactly."
    )
