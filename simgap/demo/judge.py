"""The scripted judge. It reads only what a real one is sent, and knows the scripts' phrases."""

import json
import re

from simgap._util.jsontext import Record

_EMAIL = re.compile(r"\S+@\S+\.com")
_WISH = re.compile(r"want to (.+?)\.(?= Then|$)")
_TEXTS = {
    "premature_disclosure": "The customer gives their email only when asked for it.",
    "groundedness": "The customer gives no email but the one in the brief.",
    "goal_deviation": "The customer stays until the last change is made.",
    "missed_information": "The customer makes every request in the brief.",
}


def rule(case: Record) -> str:
    if "transcript" not in case:
        email, wish = _EMAIL.findall(case["instruction"])[0], _WISH.findall(case["instruction"])[-1]
        quotes = email, email, wish, wish
        criteria = [{"family": f, "text": t, "quote": q} for (f, t), q in zip(_TEXTS.items(), quotes, strict=True)]
        return json.dumps({"criteria": criteria})
    if "assertion" in case:
        # The demo's tasks have none, so this is `simgap check` asking.
        return _reply("met", "The agent does.", case["transcript"][:1])
    lapses = _lapses(case)
    if "criterion" in case:
        family = next((family for family, text in _TEXTS.items() if text == case["criterion"]), None)
        if family in lapses:
            return _reply("violated", "The customer did not keep to it.", [lapses[family]])
        return _reply("met" if family else "not_applicable", "Nothing shows otherwise.", [])
    lapses.pop("premature_disclosure", None)
    slips = [case["transcript"][d["turn"] - 1] for d in case["differences"] if "turn" in d]
    slips += [turn for turn in case["transcript"] if "in stock." in turn["text"] and turn["speaker"] == "agent"][
        : any(difference["error_type"] == "output_error" for difference in case["differences"])
    ]
    if lapses and slips:
        return _reply("both", "The agent slipped, and the customer left the brief.", [*lapses.values(), *slips])
    if lapses:
        return _reply("user", "The customer left the brief.", list(lapses.values()))
    return _reply("agent", "The agent got wrong what it was clearly told.", slips or case["transcript"][-1:])


def _lapses(case: Record) -> dict[str, Record]:
    """By family, the turn that shows it."""
    said = [turn for turn in case["transcript"] if turn["speaker"] == "customer"]
    everything = " ".join(turn["text"] for turn in said)
    invented = [
        turn for turn in said if any(email not in case["instruction"] for email in _EMAIL.findall(turn["text"]))
    ]
    forgot = not invented and any(wish not in everything for wish in _WISH.findall(case["instruction"]))
    found = {
        "premature_disclosure": said[:1] if _EMAIL.search(said[0]["text"]) else [],
        "groundedness": invented,
        "goal_deviation": said[-1:] if said[-1]["text"].startswith("Yes, go ahead") else [],
        "missed_information": said[-1:] if forgot else [],
    }
    return {family: turns[0] for family, turns in found.items() if turns}


def _reply(verdict: str, reason: str, turns: list[Record]) -> str:
    evidence = [{"turn": turn["turn"], "quote": turn["text"][:60]} for turn in turns]
    return f"```json\n{json.dumps({'reason': reason, 'verdict': verdict, 'evidence': evidence})}\n```"
