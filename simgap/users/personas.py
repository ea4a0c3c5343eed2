"""Drawing the customer that a simulator plays in one episode."""

import random
from collections.abc import Sequence

from simgap.study.settings import WEIGHT, Persona


def draw_persona(personas: Sequence[Persona] | str, seed: int) -> dict[str, str]:
    """Empty where there is no table to draw from."""
    assert not isinstance(personas, str), "load_study reads the file"
    if not personas:
        return {}
    # Not the bare seed, which the simulator's own code may be drawing with too.
    (drawn,) = random.Random(f"persona {seed}").choices(personas, [float(row.get(WEIGHT, 1)) for row in personas])
    return {name: str(value) for name, value in drawn.items() if name != WEIGHT}
