"""Made-up participants and recorded runs: conversations with the scripted agents, over the real tools."""

import random
from collections.abc import Iterator
from itertools import product

from simgap._util.jsontext import Record
from simgap.demo import AGENT, BENCHMARK, THETA
from simgap.demo.agent import Agent, as_chat_message
from simgap.demo.customer import DIALECTS, Manner, customer, person, simulated, survey
from simgap.demo.shop import Errand, shop
from simgap.environment.pack import Pack
from simgap.episode import STOP, TRANSFER

PEOPLE = 200
TASKS_EACH = 4
# People do 18 of the 24 tasks, which leaves the corrected estimate something to do.
EASIER, HARDER = range(9), range(9, 18)
# Further agents, by capability. They have fewer people and trials, to keep the demo quick.
OTHER_AGENTS = {f"agent-{percent}": percent / 100 for percent in (40, 60, 70, 80, 85, 90, 95)}
OTHERS_PEOPLE, OTHERS_TRIALS, PERSONA_TRIALS = 60, 3, 10
COUNTRIES = ("Fernland", "Larkland", "Mossland")
# Too few to report on, to show what happens then.
SMALL_COUNTRY, SMALL_COUNTRY_PEOPLE = "Reedland", 3


def participants(rng: random.Random) -> list[Record]:
    """Only dialect has an effect. Age and country are drawn and never looked at again."""
    return [
        {
            "participant_id": f"synthetic-{number:03}",
            "dialect": "Nimbus" if number % 2 else "Cirrus",
            "age": rng.randrange(18, 76),
            "country": SMALL_COUNTRY if number >= PEOPLE - SMALL_COUNTRY_PEOPLE else rng.choice(COUNTRIES),
            "synthetic": "true",
        }
        for number in range(PEOPLE)
    ]


def chat_logs(rng: random.Random, pack: Pack, people: list[Record]) -> Iterator[Record]:
    manners = [person(rng, row["dialect"]) for row in people]
    for agent, theta in {AGENT: THETA, **OTHER_AGENTS}.items():
        for row, manner in list(zip(people, manners, strict=True))[: None if agent == AGENT else OTHERS_PEOPLE]:
            # Half easy and half hard, as in Lost in Simulation.
            for task in (task for half in (EASIER, HARDER) for task in rng.sample(half, TASKS_EACH // 2)):
                yield _log(rng, pack, task, manner, agent, theta) | {"participant_id": row["participant_id"]}


def recorded_runs(rng: random.Random, pack: Pack) -> Iterator[Record]:
    """What the demo does not simulate itself: the personas, and the further agents."""
    personas = [(f"careful-{dialect.lower()}", "careful", dialect) for dialect in DIALECTS]
    for agent, theta in {AGENT: THETA, **OTHER_AGENTS}.items():
        plain = [] if agent == AGENT else [(name, name, None) for name in ("careful", "mirror")]
        for name, script, dialect in (*plain, *personas):
            for task, trial in product((*EASIER, *HARDER), range(PERSONA_TRIALS if agent == AGENT else OTHERS_TRIALS)):
                log = _log(rng, pack, task, simulated(rng, script, dialect), agent, theta)
                yield log | {"simulator": name, "trial": trial, "persona": dialect and {"dialect": dialect}}


def _log(rng: random.Random, pack: Pack, task: int, manner: Manner, agent: str, theta: float) -> Record:
    errand = shop().errands[task]
    names = {"task_id": errand.task.id, "benchmark": BENCHMARK, "agent": agent, "synthetic": True}
    messages = converse(rng, pack, errand, manner, theta)
    heard = [message["content"] for message in messages if message["role"] == "assistant" and message["content"]]
    # Its own draws, so that answering changes no conversation.
    answers = survey(random.Random(str(messages)), manner, heard) if agent == AGENT else None
    return names | {"messages": messages, "survey": answers}


def converse(rng: random.Random, pack: Pack, errand: Errand, manner: Manner, theta: float = THETA) -> list[Record]:
    user = customer(rng, errand, manner)
    messages: list[Record] = [{"role": "user", "content": next(user)}]
    agent, db = Agent(rng, messages[0]["content"], theta).turns(), pack.database()
    turn = next(agent)
    while True:
        messages.append(as_chat_message(turn, len(messages)))
        if isinstance(turn, str):
            messages.append({"role": "user", "content": (heard := user.send(turn))})
            if STOP in heard:
                return messages
        else:
            heard = pack.domain.run(db, turn.name, turn.arguments).text()
            messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": heard})
            if turn.name == TRANSFER:
                return messages
        turn = agent.send(heard)
