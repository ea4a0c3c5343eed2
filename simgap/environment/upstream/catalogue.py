"""What can be downloaded by name."""

from typing import NamedTuple

TAU1, TAU2, ANON = "sierra-research/tau-bench", "sierra-research/tau2-bench", "preethisesh/tau-bench-app"
USI_REPOSITORY, USI_FILE = "cmu-lti/tau-usi", "data/tau_bench_tasks_unified.json"
USI = "tau-usi"
USI_SCORER, USI_SCORER_FILE = "sunnweiwei/OdysSim", "agents/tau_usi/utils.py"
USI_PATTERNS = "usi-patterns"


class KnownPack(NamedTuple):
    domain: str
    # Each repository with the starts of the paths to take from it. The last is the pack's source.
    parts: dict[str, tuple[str, ...]]


class KnownRun(NamedTuple):
    benchmark: str
    agent: str
    simulator: str


def _tau1(domain: str) -> tuple[str, ...]:
    return "LICENSE", "tau_bench/envs/user.py", f"tau_bench/envs/{domain}/"


PACKS = {
    "tau1-retail": KnownPack("retail", {TAU1: _tau1("retail")}),
    "tau1-airline": KnownPack("airline", {TAU1: _tau1("airline")}),
    "tau1-retail-anon": KnownPack("retail", {TAU1: _tau1("retail"), ANON: ("tau_bench/",)}),
    **{
        f"tau2-{domain}": KnownPack(
            domain, {TAU2: ("LICENSE", f"data/tau2/domains/{domain}/", "data/tau2/user_simulator/")}
        )
        for domain in ("retail", "airline", "telecom")
    },
}

# The files do not say which model played the user. It is known for one of them.
RUNS = {
    "gpt-4o-airline": KnownRun("tau1-airline", "gpt-4o", "gpt-4o"),
    "gpt-4o-retail": KnownRun("tau1-retail", "gpt-4o", "unrecorded"),
    "sonnet-35-new-airline": KnownRun("tau1-airline", "sonnet-35-new", "unrecorded"),
    "sonnet-35-new-retail": KnownRun("tau1-retail", "sonnet-35-new", "unrecorded"),
}
