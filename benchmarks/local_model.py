"""Small real models learn to write as the customers of ../shared/people/star do, and are tested on others of them.

    python benchmarks/local_model.py PYTHON FOLDER [fine-tune] [examples]

PYTHON is one with torch and transformers, which runs small_model.py. Prints the figures of docs/tuning.md. With the
same folder, it goes on from where it stopped.
"""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

CHATS = Path(__file__).resolve().parents[2] / "shared" / "people" / "star.jsonl.gz"
SIMGAP, SMALL_MODEL = Path(sys.executable).with_name("simgap"), Path(__file__).resolve().with_name("small_model.py")
SMALL, LARGE = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"
SIMULATOR = """
[simulators.{name}]
model = "openai/{model}"
api_base = "http://127.0.0.1:{port}/v1"
allow_human_text = true
input_cost_per_token = 0
output_cost_per_token = 0
temperature = {temperature}
max_tokens = 50
allow_cut_off = true
timeout = 3600
"""
TEMPERATURE = 0.8
# Fewer than the default, because the larger model takes seconds for each.
TURNS_WITH_EXAMPLES = "240"


def main(python, folder, *parts):
    # With glibc, PyTorch otherwise spends a third of its time on asking for memory and giving it back.
    os.environ |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32), "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([python, SMALL_MODEL, "serve", str(port)], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            # Each has a workspace of its own, so that it is the first use of the test people.
            for part in parts or ("fine-tune", "examples"):
                {"fine-tune": fine_tune, "examples": examples}[part](python, Path(folder, part).resolve(), port)
        finally:
            server.terminate()


def started(folder, port, **models):
    """A workspace with the chats and these simulators. Returns a function that runs a command in it."""

    def simgap(*words):
        print("$ simgap", *words, flush=True)
        subprocess.run([SIMGAP, *words], cwd=folder, check=True)

    folder.mkdir(parents=True, exist_ok=True)
    tables = (
        SIMULATOR.format(name=name, model=one, port=port, temperature=TEMPERATURE) for name, one in models.items()
    )
    (folder / "study.toml").write_text("concurrency = 64\n" + "".join(tables))
    for tuned in folder.glob("tuned/*/simulator.toml"):
        tuned.write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{port}", tuned.read_text()))
    fields = "--field", "participant_id=customer", "--outcome", "completed=meta.completed"
    simgap("ingest", CHATS, "--human", "--agent", "wizard", "--benchmark", "star", *fields)
    return simgap


def fine_tune(python, folder, port):
    simgap = started(folder, port, prompted=SMALL, trained=folder / "model")
    if not (folder / "train.jsonl").exists():
        simgap("export", "train.jsonl", "--format", "fine-tune")
    if not (folder / "model").exists():
        subprocess.run([python, SMALL_MODEL, "train", SMALL, "train.jsonl", "model"], cwd=folder, check=True)
    simgap("tune", "prompted", "--test", "trained")


def examples(python, folder, port):
    simgap = started(folder, port, prompted=LARGE)
    simgap("tune", "prompted", "--examples", "--name", "shown", "--turns", TURNS_WITH_EXAMPLES)


if __name__ == "__main__":
    main(*sys.argv[1:])
