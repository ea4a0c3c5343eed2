"""A real model plays the people of ../shared/people, and is then tuned by personas and by a prompt search.

    python benchmarks/local_model.py http://127.0.0.1:11434/v1 MODEL FOLDER

Prints the figures of docs/chats.md and docs/tuning.md. With the same folder, it goes on from where it stopped.
"""

import subprocess
import sys
from pathlib import Path

CHATS = Path(__file__).resolve().parents[2] / "shared" / "people" / "oasst1.jsonl.gz"
# The assistant that these people met cannot be run, so the simulator meets one that gives a fixed reply.
AGENT = 'def respond(messages, tools):\n    return "Here is a short answer. Would you like to know anything else?"\n'
MODEL = 'model = "openai/{}"\napi_base = "{}"\ninput_cost_per_token = 0\noutput_cost_per_token = 0\nseed = 1'
STUDY = """\
benchmark = "oasst"
trials = 1
concurrency = 8
[conversation]
max_steps = 1
[agents.assistant]
callable = "agent.py:respond"
[simulators.local]
{0}
temperature = 0.7
max_tokens = 60
allow_cut_off = true
[judge]
{0}
max_tokens = 200
rules_on = []
"""
SIMGAP = Path(sys.executable).with_name("simgap")


def main(url: str, model: str, folder: str) -> None:
    def simgap(*words: str | Path) -> None:
        print("$ simgap", *words, flush=True)
        subprocess.run([SIMGAP, *words], cwd=folder, check=True)

    Path(folder).mkdir(exist_ok=True)
    Path(folder, "agent.py").write_text(AGENT)
    Path(folder, "study.toml").write_text(STUDY.format(MODEL.format(model, url)))
    simgap("ingest", CHATS, "--human", "--agent", "assistant", "--benchmark", "oasst")
    simgap("benchmark", "from-chats", "oasst")
    simgap("backfill", "local")
    simgap("tune", "local", "--name", "personas")
    simgap("tune", "local", "--name", "searched", "--prompt", "--episodes", "160")
    simgap("sql", "SELECT simulator, human_episodes, auc, ci_low, ci_high, p_value, coverage FROM marts.behaviour_gap")


if __name__ == "__main__":
    main(*sys.argv[1:])
