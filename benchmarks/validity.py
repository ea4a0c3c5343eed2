"""Do the 95% intervals cover, and do the tests hold their level? Prints the tables of docs/validity.md."""

import os
import sys
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import studies

REPEATS = int(sys.argv[1]) if sys.argv[1:] else 2000
SETTINGS = [(18, 40, 0.0), (18, 40, 1.0), (18, 120, 0.0), (18, 120, 1.0), (115, 120, 1.0)]
CORRECTIONS = [
    (18, 40, 1.0, False),
    (18, 40, 1.0, True),
    (18, 120, 1.0, True),
    (30, 40, 0.0, False),
    (30, 120, 1.0, False),
]
COVERAGE = {
    "simulated": "Simulated success",
    "human": "Human success",
    "gap": "Signed gap",
    "ece": "ECE",
    "paired": "Difference of two simulators",
    "group_gap": "Group gap",
    "adjusted_gap": "Adjusted group gap",
    "persona": "Persona gap − human gap",
}
TESTS = {
    "ece": "ECE",
    "ece at fixed levels": "ECE at a reference's levels",
    "a level": "Any level off",
    "gap": "Signed gap",
    "closeness": "Closer, 15 trials against 5",
    "spread": "Spread of 3 simulators",
    "groups": "Groups, within task",
    "gee": "GEE",
    "interaction": "GEE interaction",
    "persona": "Personas against people",
}


def line(*cells):
    print("|", " | ".join(cells), "|")


def header(title, names):
    print()
    line(title, *names)
    print("|---" * (len(names) + 1) + "|")


def coverage(result, name):
    return f"{result[f'covers {name}']:.1%} ({100 * result[f'width of {name}']:.0f})"


def main():
    with ProcessPoolExecutor() as pool:

        def start(study, *args, repeats=REPEATS):
            return pool.submit(studies.average, study, repeats, *args)

        def both(setting, simulator_shift, group_shift):
            return [
                start(studies.calibration, *setting, simulator_shift),
                start(studies.disparity, *setting, group_shift),
                start(studies.gee, *setting, group_shift, repeats=REPEATS // 4),
            ]

        started = [[both(setting, *shifts) for setting in SETTINGS] for shifts in ((0, 0), (1.5, -1))]
        corrections = [start(studies.correction, *setting) for setting in CORRECTIONS]
        agents = [[start(studies.agents, count, effect) for effect in (0, 0.15)] for count in (8, 12)]
        null, real = ([{k: v for f in parts for k, v in f.result().items()} for parts in side] for side in started)

    names = ["{}, {}, {:g}".format(*setting) for setting in SETTINGS]
    header("Coverage (width in points)", names)
    for name, title in COVERAGE.items():
        # The worse of the two: without an effect, and with one.
        line(
            title,
            *(coverage(min(pair, key=lambda r: r[f"covers {name}"]), name) for pair in zip(null, real, strict=True)),
        )
    header("False findings / power", names)
    for name, title in TESTS.items():
        key = f"rejects {name}"
        line(title, *(f"{a[key]:.1%} / {b[key]:.0%}" for a, b in zip(null, real, strict=True)))

    results = [future.result() for future in corrections]
    header(
        "People's tasks, people, SD", ["{}, {}, {:g}".format(*s) + (", by level" if s[3] else "") for s in CORRECTIONS]
    )
    line("Coverage, corrected", *(coverage(r, "corrected") for r in results))
    line("Coverage, people only", *(coverage(r, "people_only") for r in results))
    for name, title in (("corrected", "corrected"), ("people", "people only"), ("simulator", "simulator only")):
        line(f"RMSE in points, {title}", *(f"{100 * r[f'squared error of {name}'] ** 0.5:.1f}" for r in results))
    print(f"\nCorrelation of task rates: {results[0]['correlation']:.2f}. Bias: {100 * results[0]['bias']:.1f} points.")

    header("False findings / power", ["8 agents", "12 agents"])
    for name, title in (
        ("trend", "Spearman trend"),
        ("bend", "Changepoint"),
        ("ranking", "Any reversed pair"),
        ("ranking by people", "Order of two agents, by 10 people each"),
    ):
        line(title, *("{:.1%} / {:.0%}".format(*(f.result()[f"rejects {name}"] for f in pair)) for pair in agents))


if __name__ == "__main__":
    main()
