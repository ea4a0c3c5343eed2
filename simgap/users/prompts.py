"""The simulator's system prompt."""

from simgap.environment.pack import Pack
from simgap.jsontext import shown
from simgap.study.settings import SimulatorSettings
from simgap.survey import QUESTIONS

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


def user_prompt_template(pack: Pack, simulator: SimulatorSettings) -> str:
    """The whole prompt, with {instruction} still to fill in."""
    parts = [simulator.prompt or pack.user_prompt or DEFAULT]
    if simulator.persona:
        traits = "; ".join(f"{name}: {value}" for name, value in sorted(simulator.persona.items()))
        parts.append(f"Write as a customer of this background would ({traits}).")
    if simulator.prompt_addition:
        parts.append(simulator.prompt_addition)
    return "\n\n".join(parts)


def survey_prompt() -> str:
    questions = (f"{name}: {q.text} Options: {shown(list(q.options))}" for name, q in QUESTIONS.items())
    return (
        "The chat is over, and this message is not from the agent. As the customer you played, fill in this survey.\n\n"
        + "\n".join(questions)
        + "\n\nReply with one JSON object that maps each id to one of its options, copied exactly."
    )
