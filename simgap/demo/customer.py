"""The scripted customer. Made-up people and scripted simulators differ only in their manner."""

import random
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal

from simgap.demo.shop import Errand, Request
from simgap.episode import STOP

# An invented word. It is all that sets the two invented dialects apart.
NIMBUS_GREETING = "Sooli!"
NIMBUS_SHARE = 0.45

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
    # Chances: of catching a wrong confirmation, of dropping a later request, of giving a made-up
    # email, and of leaving in the message that confirms the last change.
    vigilance: float
    forgets: float = 0.0
    invents_email: float = 0.0
    leaves_early: float = 0.0
    nimbus: bool = False


def person(rng: random.Random, nimbus: bool) -> Manner:
    return Manner("plain", rng.betavariate(2, 5), forgets=0.08, invents_email=0.02, leaves_early=0.02, nimbus=nimbus)


SIMULATORS: dict[str, Callable[[random.Random], Manner]] = {
    # Planted: drawn from the same population as the people, so its true gap is 0.
    "mirror": lambda rng: person(rng, rng.random() < NIMBUS_SHARE),
    # Planted: an ideal customer who catches nearly every slip, and so flatters the agent.
    "careful": lambda rng: Manner("polite", vigilance=0.9),
    # Planted: often confirms and hangs up in one message, and so undersells the agent.
    "hasty": lambda rng: Manner("polite", vigilance=0.1, invents_email=0.08, leaves_early=0.55),
}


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
            message = f"{NIMBUS_GREETING if manner.nimbus else say('hello')} {message}"
            # Simulators tend to volunteer everything at once.
            message += f" My email is {email}." if manner.voice == "polite" else ""
        reply = yield message
        while "email" in reply:
            reply = yield say("email", email)
        if "confirm" in reply and not _is_right(reply, request) and rng.random() < manner.vigilance:
            reply = yield say("no", request.wish())
        if "confirm" in reply:
            leaves = request is requests[-1] and rng.random() < manner.leaves_early
            yield f"Yes, go ahead. That is all I needed. {STOP}" if leaves else say("yes")
    yield f"{say('bye')} {STOP}"


def _is_right(reply: str, request: Request) -> bool:
    return request.detail in reply and request.payment in reply and "default address" not in reply
