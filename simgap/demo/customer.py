"""The scripted customer. Made-up people and scripted simulators differ only in their manner."""

import random
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import Literal

from simgap.demo.shop import Errand, Request
from simgap.episode import STOP
from simgap.episode.survey import QUESTIONS
from simgap.stats.generative import Traits, beta_shape
from simgap.study.settings import SweepSettings

# An invented word. It is all that sets the two invented dialects apart.
NIMBUS_GREETING = "Sooli!"
NIMBUS_SHARE = 0.5
_MODEL = SweepSettings()
DIALECTS = {name: Traits(**traits.model_dump()) for name, traits in _MODEL.groups.items()}
_VOLUNTEERED = "My email is"

_PHRASES = {
    "polite": {
        "hello": ("Hello!", "Good morning!", "Hi there!"),
        "want": ("I would like to {}, please.", "Could you help me, please? I need to {}."),
        "email": ("Of course, it is {}. Thank you!", "Certainly: {}, thanks."),
        "yes": ("Yes, that is right. Please go ahead, thank you!", "Yes, please proceed. Thanks!"),
        "no": ("No, sorry, that is not quite it. I need to {}.",),
        "bye": ("That is everything. Thank you so much!", "No, that is all. Thanks for your help!"),
    },
    "plain": {
        "hello": ("hi.", "Hello.", "hey,"),
        "want": ("I need to {}", "want to {}", "I'd like to {}."),
        "email": ("{}", "it's {}"),
        "yes": ("yes", "yes go ahead", "ok", "sure"),
        "no": ("no, I said I want to {}", "that's wrong. I need to {}"),
        "bye": ("no that's all", "nope", "all good, thanks"),
    },
}


@dataclass(frozen=True)
class Manner:
    voice: Literal["polite", "plain"]
    dialect: str
    traits: Traits
    # Chances: of dropping a later request, of giving a made-up email, and of leaving in the message that
    # confirms the last change.
    forgets: float = 0.0
    invents_email: float = 0.0
    leaves_early: float = 0.0


def person(rng: random.Random, dialect: str) -> Manner:
    group = DIALECTS[dialect]
    tolerance, proficiency = (rng.betavariate(*beta_shape(mean)) for mean in (group.tolerance, group.proficiency))
    traits = Traits(group.clarity, tolerance, proficiency)
    return Manner("plain", dialect, traits, forgets=0.06, invents_email=0.02, leaves_early=0.02)


def careful(rng: random.Random, dialect: str) -> Manner:
    return Manner("polite", dialect, DIALECTS[dialect].idealised(_MODEL.idealisation))


def hasty(rng: random.Random, dialect: str) -> Manner:
    manner = careful(rng, dialect)
    return replace(manner, traits=replace(manner.traits, proficiency=0.1), invents_email=0.08, leaves_early=0.55)


# Planted. `mirror` is drawn from the people's own population, so its true gap is 0. `careful` is the model's
# idealised user, and flatters the agent. `hasty` often confirms and leaves in one message, and undersells it.
SIMULATORS: dict[str, Callable[[random.Random, str], Manner]] = {"mirror": person, "careful": careful, "hasty": hasty}


def simulated(rng: random.Random, simulator: str, dialect: str | None = None) -> Manner:
    """Without a persona, it speaks each dialect as often as people do."""
    return SIMULATORS[simulator](rng, dialect or ("Nimbus" if rng.random() < NIMBUS_SHARE else "Cirrus"))


def clarity_of(opening: str) -> float:
    """A script cannot misunderstand, so the agent reads the user's clarity off the marks of their manner."""
    group = DIALECTS["Nimbus" if NIMBUS_GREETING in opening else "Cirrus"]
    return group.idealised(_MODEL.idealisation * (_VOLUNTEERED in opening)).clarity


def customer(rng: random.Random, errand: Errand, manner: Manner) -> Generator[str, str, None]:
    """Yields each message, and is sent the agent's reply."""

    def say(what: str, detail: str = "") -> str:
        return rng.choice(_PHRASES[manner.voice][what]).format(detail)

    requests = [r for at, r in enumerate(errand.requests) if at == 0 or rng.random() >= manner.forgets]
    invents = rng.random() < manner.invents_email
    email = errand.email.partition(".")[0] + "@example.com" if invents else errand.email
    for request in requests:
        message = say("want", request.wish())
        if request is requests[0]:
            message = f"{NIMBUS_GREETING if manner.dialect == 'Nimbus' else say('hello')} {message}"
            # Simulators tend to volunteer everything at once.
            message += f" {_VOLUNTEERED} {email}." if manner.voice == "polite" else ""
        reply = yield message
        while "email" in reply:
            reply = yield say("email", email)
        corrects = manner.traits.proficiency
        while "confirm" in reply and not _is_right(reply, request) and rng.random() < corrects:
            reply, corrects = (yield say("no", request.wish())), manner.traits.tolerance
        if "confirm" in reply:
            leaves = request is requests[-1] and rng.random() < manner.leaves_early
            yield f"Yes, go ahead. That is all I needed. {STOP}" if leaves else say("yes")
    yield f"{say('bye')} {STOP}"


def _is_right(reply: str, request: Request) -> bool:
    return request.detail in reply and request.payment in reply and "default address" not in reply


def survey(rng: random.Random, manner: Manner, heard: list[str]) -> dict[str, str]:
    """A customer knows how the chat felt, and not what the database holds. Polite ones rate higher."""
    went_wrong = any("cannot" in reply or "sorry" in reply for reply in heard)
    mood = 0.1 if went_wrong else 0.9 if manner.voice == "polite" else 0.75 - 0.1 * (len(set(heard)) < len(heard))
    return {
        name: question.options[round(min(max(rng.gauss(mood, 0.15), 0), 1) * (len(question.options) - 1))]
        for name, question in QUESTIONS.items()
    }
