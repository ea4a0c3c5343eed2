"""The runner against the mock endpoint, beside a bare LiteLLM loop. Usage: runner.py [SHARED_FOLDER]

Targets: CPU an episode within 1.2× of the bare loop; wall time within 1.3× of ideal for 1,150 episodes at
1 s latency and 64 at once; memory under 1 GB, and not growing with the run.
"""

import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from simgap.ingest.packs import add_pack
from simgap.models.catalogue import load_litellm
from simgap.simulation.simulate import simulate_batch
from simgap.study.workspace import Workspace

SHARED = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared"
PACK = SHARED / "benchmarks" / "tau1-retail"
STUDY = """
benchmark = "tau1-retail"
trials = {trials}
concurrency = {concurrency}
agents.agent = {{ model = "openai/gpt-4o", api_base = "{url}" }}
simulators.user = {{ model = "openai/gpt-4o", api_base = "{url}" }}
"""
os.environ["OPENAI_API_KEY"] = "only-for-the-mock"


@contextmanager
def study(trials, concurrency, latency):
    command = [sys.executable, SHARED / "tools" / "mock_llm.py", PACK, "--latency", str(latency), "--seconds", "1500"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock, tempfile.TemporaryDirectory() as folder:
        try:
            url, workspace = mock.stdout.readline().strip(), Workspace(Path(folder))
            add_pack(workspace, PACK)
            workspace.study_file.write_text(STUDY.format(trials=trials, concurrency=concurrency, url=url))
            yield workspace, url
        finally:
            mock.terminate()


def cpu_against_bare_loop():
    """Ours plans, converses and stores. The bare loop only sends the very same requests, 16 at once."""
    litellm, requests = load_litellm(), []
    real = litellm.acompletion

    def recording(**request):
        requests.append(request)
        return real(**request)

    async def bare():
        pending = iter(requests)

        async def send():
            for request in pending:
                await real(**request)

        await asyncio.gather(*(send() for _ in range(16)))

    def cpu(work):
        gc.collect()
        gc.freeze()
        started = time.process_time()
        work()
        return 1000 * (time.process_time() - started) / 115

    with study(trials=1, concurrency=16, latency=0) as (workspace, _):
        litellm.acompletion = recording
        simulate_batch(workspace, "warm-up")
        litellm.acompletion = real
        pairs = [
            (cpu(lambda n=n: simulate_batch(workspace, f"round-{n}")), cpu(lambda: asyncio.run(bare())))
            for n in range(3)
        ]
    ours, theirs = (median(side) for side in zip(*pairs, strict=True))
    print(f"CPU an episode: {ours:.0f} ms, bare loop {theirs:.0f} ms: {ours / theirs:.2f}× (target 1.2×)")
    return ours / theirs <= 1.2


def whole_command():
    """`simgap run` as a user starts it, Prefect's start and the build included."""
    with study(trials=10, concurrency=64, latency=1) as (workspace, url):
        started, samples = time.monotonic(), []
        command = [Path(sys.executable).with_name("simgap"), "run", "--workspace", workspace.root]
        run = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

        def watch():
            while True:
                try:
                    samples.append((run.memory_info().rss, sum(c.memory_info().rss for c in run.children())))
                except psutil.Error:
                    return
                time.sleep(0.5)

        threading.Thread(target=watch, daemon=True).start()
        if run.wait():
            sys.exit("simgap run failed")
        wall = time.monotonic() - started
        calls = json.load(urllib.request.urlopen(url.replace("/v1", "/stats")))["answered"]
    ideal = calls / 64
    print(f"Wall time for 1,150 episodes: {wall:.0f} s, ideal {ideal:.0f} s: {wall / ideal:.2f}× (target 1.3×)")
    own = [mine / 1e6 for mine, _ in samples]
    quarters = ", ".join(f"{own[len(own) * n // 4]:.0f}" for n in (1, 2, 3))
    peak = max(map(sum, samples)) / 1e6
    print(f"Memory: {quarters} MB a quarter, half and three quarters through; peak {max(own):.0f} MB in the build")
    print(f"With Prefect's server, peak {peak:.0f} MB (target 1,000)")
    return wall / ideal <= 1.3 and peak < 1000


if __name__ == "__main__":
    sys.exit(not all([cpu_against_bare_loop(), whole_command()]))
