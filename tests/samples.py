"""Records in formats of which no real example can be had here, written from their descriptions."""

import json

from simgap.demo.shop import shop
from tests.support import log, said, truth

OPENER = "Hi, I’d like some help with an order."


def function(name, arguments):
    values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
    return (
        f"<function={name}>\n" + "".join(f"<parameter={k}>{v}</parameter>\n" for k, v in values.items()) + "</function>"
    )


def tau_result(*turns, **fields):
    return {"task_id": 0, "trial": 0, "reward": 1.0, "info": {}, "traj": said(*turns), **fields}


def usi(*turns, human=True, **fields):
    """A tau-usi record. Turns are the user's and the agent's in turn."""
    canvas = f'<|canvas|>Your task.\n**You may start with:**\n> "{OPENER}"\n**Rules:** be yourself<|/canvas|>'
    after = ["/stop", "<|highlight|>Thanks<|survey|>{}", "\\reward", canvas] if human else ["###STOP###"]
    survey = {"task_success": {"question": "Did it work?", "answer": "Yes - Task completed"}}
    conversation = said("\\tau task_index:retail-0 model:gpt-5.2", f"{canvas}Hello!", *turns, *after)
    return {
        "task_id": "platform-9",
        "agent_id": "x1",
        "conversation": conversation,
        "survey": survey,
        "reward": 1.0,
        "keep": True,
    } | fields


def chat_app(task_id, started, actions=True):
    task = shop().errands[task_id].task
    truths = [{"name": name, "kwargs": arguments} for name, arguments in truth(task_id)]
    did = [
        {"name": "respond", "kwargs": {"content": "Sure?"}},
        *truths,
        {"name": "respond", "kwargs": {"content": "Done."}},
    ]
    info = {
        "task": {"user_id": task.user_id, "instruction": task.instruction, "actions": truths, "outputs": []},
        "reward_info": {"actions": did if actions is True else actions} if actions is not None else None,
        "conversation_start_time": started,
    }
    traj = [{"role": "assistant", "content": "Hi! How can I help you today?"}, *said("Help", "Sure?", "yes", "Done.")]
    return [{"task_id": task_id, "trial": 0, "reward": 1.0, "info": info, "traj": traj}]


def write_chat_app_log(path, task_id):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(chat_app(task_id, path.name)))


def tau2_run(*endings):
    """A τ² results file with a simulation of the demo's task 1 for each ending."""
    ((name, arguments),) = truth(1)
    criteria = {
        "actions": [{"name": name, "arguments": arguments}],
        "nl_assertions": ["Polite."],
        "reward_basis": ["DB", "NL_ASSERTION"],
    }
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "name": name, "arguments": arguments}]},
        {"role": "tool", "id": "c", "content": "{}"},
    ]
    judged = {"reward": 1.0, "nl_assertions": [{"met": True}]}
    return {
        "info": {
            "agent_info": {"llm": "bot"},
            "user_info": {"llm": "sim"},
            "environment_info": {"domain_name": "retail"},
        },
        "tasks": [
            {
                "id": "1",
                "user_scenario": {"persona": "Curt.", "instructions": "Cancel."},
                "evaluation_criteria": criteria,
            }
        ],
        "simulations": [
            {
                "id": f"s{n}",
                "task_id": "1",
                "trial": n,
                "termination_reason": ending,
                "messages": messages,
                "reward_info": judged if "stop" in ending else {"reward": 0.0},
            }
            for n, ending in enumerate(endings)
        ],
    }


def one_of_each():
    made = "".join(function(*call) for call in truth(5)) + "<|tool|>{}<|/tool|>Done."
    react = said("Hi", 'Action:\n{"name": "think", "arguments": {}}', "API output: ", "Done", "###STOP###")
    return [
        {"retail_5": usi(OPENER, made)},
        chat_app(0, "10:00"),
        tau2_run("user_stop"),
        [log(3, reward=1, survey={"a": 1})],
        [{"task_id": 0, "trial": 0, "reward": 0, "info": {}, "traj": react}],
    ]
