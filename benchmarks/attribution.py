"""How many real failures the rules decide, and how often they agree with blind labels.

Targets: at most 35% undetermined, and 85% agreement. The labels in attribution_labels.csv are model-labelled.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

from simgap.environment.pack import Pack
from simgap.environment.verdict import Grader
from simgap.episode import SCORED
from simgap.episode.origins import SourceFile
from simgap.ingest.formats.episodes import format_of, read_episodes
from simgap.scoring.replayed import Replayed
from simgap.stats.intervals import wilson

SHARED = Path(__file__).resolve().parents[2] / "shared"
LABELS = Path(__file__).with_name("attribution_labels.csv")
MOST_UNDETERMINED, LEAST_AGREEMENT = 0.35, 0.85


def pack_of(path):
    name = f"{path.parent.name}/{path.name}"
    domain = next(domain for domain in ("airline", "telecom", "retail") if domain in name)
    return f"{'tau2' if name.startswith('tau2') else 'tau1'}-{domain}"


def real_episodes(pattern="*/*.gz"):
    """Each scored episode of the recorded runs: its file, task and trial; its grader; and itself."""
    graders = {}
    for path in sorted((SHARED / "runs").glob(pattern)):
        if (name := pack_of(path)) not in graders:
            graders[name] = Grader(Pack.open(SHARED / "benchmarks" / name))
        for _, found in read_episodes(SourceFile(path, ""), format_of(path)):
            if (episode := found.episode).status in SCORED:
                yield (f"{path.parent.name}/{path.name}", episode.task_id, str(episode.trial)), graders[name], episode


def real_failures(pattern="*/*.gz"):
    return {key: (grader, one) for key, grader, one in real_episodes(pattern) if grader.grade(one).success is False}


def labels():
    with LABELS.open(newline="") as file:
        return {(row["file"], row["task_id"], row["trial"]): row["source"] for row in csv.DictReader(file)}


if __name__ == "__main__":
    sources = {key: Replayed(*failure).explanation.finding.source for key, failure in real_failures().items()}
    counts = Counter(sources.values())
    undetermined = counts["undetermined"] / len(sources)
    print(f"{len(sources)} failures: {dict(counts.most_common())}; {undetermined:.1%} undetermined")
    pairs = Counter((sources[key], label) for key, label in labels().items())
    agreed, total = sum(count for (ours, label), count in pairs.items() if ours == label), pairs.total()
    _, low, high = wilson(agreed / total, total)
    print(f"{agreed} of {total} agree with the labels: {agreed / total:.1%} (95% interval {low:.0%} to {high:.0%})")
    for (ours, label), count in sorted(pairs.items()):
        print(f"  rules {ours}, label {label}: {count}")
    sys.exit(undetermined > MOST_UNDETERMINED or agreed / total < LEAST_AGREEMENT)
