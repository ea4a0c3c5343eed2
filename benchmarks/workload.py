"""Workloads made from the real runs in ../shared."""

from pathlib import Path

from simgap.formats.episodes import format_of, read_episodes
from simgap.formats.recorded import SourceFile

SHARED = Path(__file__).resolve().parents[2] / "shared"


def real_episodes(pattern="*/*.gz"):
    paths = [path for path in sorted((SHARED / "runs").glob(pattern)) if path.parent.name != "tau2"]
    return [found.episode for path in paths for _, found in read_episodes(SourceFile(path, ""), format_of(path))]
