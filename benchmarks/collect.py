"""100 participants at once against `simgap collect`. Targets: nothing lost or crossed; under 200 ms added at p95."""

import asyncio
import json
import random
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from simgap.demo.files import write_pack
from simgap.study.workspace import Workspace
from tests.provider import Provider
from tests.support import PRICES, SIMGAP, stored, write_study

PEOPLE, TASKS, TURNS, LATENCY = 100, 2, 5, 1.0
# Seconds between a reply and the next message. People take several times as long.
THINKING = (2, 8)


async def take_part(link, number, added):
    rng, no_tls = random.Random(number), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    async with httpx.AsyncClient(base_url=link.partition("?")[0], verify=no_tls, trust_env=False, timeout=60) as http:

        async def post(action, **body):
            return (await http.post(f"api/{action}", json=body)).raise_for_status().json()

        await http.get(link)
        await post("consent")
        for place in range(TASKS):
            for turn in range(TURNS):
                await asyncio.sleep(rng.uniform(*THINKING))
                started, text = time.perf_counter(), f"{number} {place} {turn}"
                await post("say", place=place, turn=turn, text=text)
                screen = (await http.get("api/screen?wait=true")).json()
                added.append(time.perf_counter() - started - LATENCY)
                assert screen["messages"][-2:] == [{"text": text}, {"html": f"<p>Heard {text}</p>\n"}]
            await post("end", place=place)
            screen = await post("next", place=place)
        assert screen["screen"] == "done"


async def everyone(link):
    added = []
    await asyncio.gather(*(take_part(link, number, added) for number in range(PEOPLE)))
    return 1000 * np.array(added)


if __name__ == "__main__":
    provider = Provider()
    provider.latency, provider.agent = LATENCY, lambda request: f"Heard {request['messages'][-1]['content']}"
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        write_pack(workspace.benchmarks / "demo-retail")
        write_study(
            workspace, provider, agent=PRICES, more=f'[collect]\nconsent = "?"\ntasks_each = {TASKS}\nbudget = 1000'
        )
        plan = {"benchmark": "demo-retail", "agent": "bot", "tasks": ["0", "1"], "levels": {"0": 0, "1": 1}}
        workspace.plan_file.write_text(json.dumps(plan))
        with subprocess.Popen(
            [SIMGAP, "collect", "-w", folder, "--port", "0"], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                added = asyncio.run(everyone(next(line for line in server.stdout if "Link: " in line).split()[1]))
            finally:
                server.terminate()
        kept = sorted([m.content for m in one.messages if m.role == "user"][:-1] for one in stored(workspace))
    sent = sorted([f"{n} {place} {turn}" for turn in range(TURNS)] for n in range(PEOPLE) for place in range(TASKS))
    print(f"{len(added):,} messages, {'all' if kept == sent else 'NOT all'} stored in their own conversations")
    median, high = np.quantile(added, [0.5, 0.95])
    print(f"Added to the model's latency: median {median:.0f} ms, p95 {high:.0f} ms (target 200)")
    sys.exit(kept != sent)
