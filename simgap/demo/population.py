"""Made-up participants, and their conversations with the scripted agent over the real tools."""

import random
from collections.abc import Iterator

from simgap.benchmark.desk import TRANSFER
from simgap.benchmark.pack import Pack
from simgap.demo import AGENT, BENCHMARK
from simgap.demo.agent import Agent, as_chat_message
from simgap.demo.customer import NIMBUS_SHARE, Manner, customer, person
from simgap.demo.shop import Errand, shop
from simgap.episode import STOP
from simgap.jsontext import Record

PEOPLE = 200
TASKS_EACH = 4
COUNTRIES = ("Fernland", "Larkland", "Mossland")
# Too few to report on, to show what happens then.
SMALL_COUNTRY, SMALL_COUNTRY_PEOPLE = "Reedland", 3


def participants(rng: random.Random) -> list[Record]:
    """Only dialect has an effect. Age and country are drawn and never looked at again."""
    return [
        {
            "participant_id": f"synthetic-{number:03}",
            "dialect": "Nimbus" if number < NIMBUS_SHARE * PEOPLE else "Cirrus",
            "age": rng.randrange(18, 76),
            "country": SMALL_COUNTRY if number >= PEOPLE - SMALL_COUNTRY_PEOPLE else rng.choice(COUNTRIES),
            "synthetic": "true",
        }
        for number in range(PEOPLE)
    ]


def chat_logs(rng: random.Random, pack: Pack, people: list[Record]) -> Iterator[Record]:
    errands = shop().errands
    halves = errands[: len(errands) // 2], errands[len(errands) // 2 :]
    for row in people:
        manner = person(rng, row["dialect"] == "Nimbus")
        # Half easy and half hard, as in Lost in Simulation.
        for errand in (errand for half in halves for errand in rng.sample(half, TASKS_EACH // 2)):
            ids = {"benchmark": BENCHMARK, "agent": AGENT, "participant_id": row["participant_id"]}
            yield {"task_id": errand.task.id, **ids, "synthetic": True, "messages": converse(rng, pack, errand, manner)}


def converse(rng: random.Random, pack: Pack, errand: Errand, manner: Manner) -> list[Record]:
    user = customer(rng, errand, manner)
    messages: list[Record] = [{"role": "user", "content": next(user)}]
    agent, db = Agent(rng, messages[0]["content"]).turns(), pack.database()
    turn = next(agent)
    while True:
        messages.append(as_chat_message(turn, len(messages)))
        if isinstance(turn, str):
            messages.append({"role": "user", "content": (heard := user.send(turn))})
            if STOP in heard:
                return messages
        else:
            heard = pack.engine.run(db, turn.name, turn.arguments).text()
            messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": heard})
            if turn.name == TRANSFER:
                return messages
        turn = agent.send(heard)
