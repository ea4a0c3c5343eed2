"""The scripted models as a LiteLLM provider, so that the demo takes the same path as a paid run."""

import json
import random
from collections.abc import Generator
from functools import cache
from typing import Any

import litellm
from litellm.llms.custom_llm import CustomLLM, CustomLLMError
from litellm.types.utils import ModelResponse, Usage

from simgap._util.jsontext import Record
from simgap.demo import SCRIPTED, THETA, judge
from simgap.demo.agent import Agent, as_chat_message
from simgap.demo.customer import DIALECTS, SIMULATORS, customer, simulated, survey
from simgap.demo.shop import shop
from simgap.episode import Action
from simgap.simulation.users.prompts import survey_prompt

# Chosen to give a typical draw. About one seed in twenty makes `mirror` look miscalibrated, as it should.
SEED = 4


class Scripted(CustomLLM):
    """Like a real model it keeps nothing between calls: each call plays its script again from the top."""

    async def acompletion(self, *args: Any, **kwargs: Any) -> ModelResponse:
        model, messages = kwargs["model"], kwargs["messages"]
        episode_id = kwargs["litellm_params"].get("litellm_session_id")
        turn = (
            judge.rule(json.loads(messages[-1]["content"])) if model == "judge" else _turn(model, messages, episode_id)
        )
        message = as_chat_message(turn, len(messages))
        read, written = sum(len(m.get("content") or "") for m in messages) // 4, len(str(turn)) // 4
        usage = Usage(prompt_tokens=read, completion_tokens=written, total_tokens=read + written)
        return ModelResponse(model=f"{SCRIPTED}/{model}", choices=[{"message": message}], usage=usage)


@cache
def register() -> None:
    litellm.custom_provider_map.append({"provider": SCRIPTED, "custom_handler": Scripted()})
    litellm.utils.custom_llm_setup()
    # LiteLLM spends most of a call searching for the price of a model that it does not know.
    free = {"input_cost_per_token": 0, "output_cost_per_token": 0, "litellm_provider": SCRIPTED, "mode": "chat"}
    litellm.register_model({f"{SCRIPTED}/{name}": dict(free) for name in ("agent", "judge", *SIMULATORS)})


def _turn(model: str, messages: list[Record], episode_id: str) -> str | Action:
    rng, prompt = random.Random(f"{SEED} {model} {episode_id}"), messages[0]["content"]
    first, *later = (message["content"] for message in messages[1:] if message["role"] != "assistant")
    turns: Generator[str | Action, str, None]
    if model == "agent":
        turns = Agent(rng, first, THETA).turns()
    else:
        errand = next((errand for errand in shop().errands if errand.task.instruction in prompt), None)
        if model not in SIMULATORS or errand is None:
            known = ", ".join(["agent", "judge", *SIMULATORS])
            raise CustomLLMError(404, f"the scripted models are {known}, and they know only the demo's tasks")
        manner = simulated(rng, model, next((name for name in DIALECTS if f"dialect: {name}" in prompt), None))
        if later[-1:] == [survey_prompt()]:
            return json.dumps(survey(rng, manner, later[:-1]))
        turns = customer(rng, errand, manner)
    turn = next(turns)
    for heard in later:
        turn = turns.send(heard)
    return turn
