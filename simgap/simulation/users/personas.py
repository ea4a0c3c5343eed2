"""Drawing the customer that a simulator plays in one episode."""

import random
from collections.abc import Mapping, Sequence

from simgap.study.settings import WEIGHT, Persona


def draw_persona(personas: Sequence[Persona] | str, seed: int) -> dict[str, str]:
    """Empty where there is no table to draw from."""
    assert not isinstance(personas, str), "load_study reads the file"
    if not personas:
        return {}
    # Not the bare seed, which the simulator's own code may be drawing with too.
    (drawn,) = random.Random(f"persona {seed}").choices(personas, [float(row.get(WEIGHT, 1)) for row in personas])
    return {name: str(value) for name, value in drawn.items() if name != WEIGHT}


def draw_member(mix: Mapping[str, float], seed: int) -> str | None:
    """The simulator of a blend that plays this episode. None for one that is no blend."""
    return random.Random(f"mix {seed}").choices(sorted(mix), [mix[name] for name in sorted(mix)])[0] if mix else None
