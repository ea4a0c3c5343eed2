import gzip
import json

import msgspec

from simgap.environment.pack import Pack
from simgap.episode.tau_tasks import Tau2Task
from tests.support import shared


def test_tau2_instructions_are_rendered_as_in_the_pack():
    pack = Pack.open(shared("benchmarks", "tau2-retail"))
    run = json.loads(gzip.decompress(shared("runs", "tau2", "toolorchestra_retail_gpt-5_1trial.json.gz").read_bytes()))
    rendered = {task.task().instruction for task in msgspec.convert(run["tasks"], list[Tau2Task])}
    # Upstream has reworded the others since this run.
    assert len(rendered & {task.instruction for task in pack.tasks.values()}) > 50
