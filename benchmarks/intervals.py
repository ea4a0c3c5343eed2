"""Do the 95% intervals cover, and do the tests hold their level? 1,000 simulated studies a setting."""

from studies import average, false_alarms_a_year

SETTINGS = [(18, 40, 0.0), (18, 40, 1.0), (18, 120, 1.0), (115, 120, 1.0)]

if __name__ == "__main__":
    null = [average(1000, *setting) for setting in SETTINGS]
    shifted = [average(1000, *setting, simulator_shift=1.5) for setting in SETTINGS]
    unequal = [average(1000, *setting, group_shift=-1.0) for setting in SETTINGS]
    print("| Tasks, people, SD of skill |", " | ".join("{}, {}, {:g}".format(*s) for s in SETTINGS), "|")
    print("|---" * (len(SETTINGS) + 1) + "|")
    for name, results in (
        ("simulated success", null),
        ("human success", null),
        ("signed gap", shifted),
        ("group gap", unequal),
        ("adjusted group gap", unequal),
    ):
        cells = (f"{r[f'covers {name}']:.1%} ({100 * r[f'width of {name}']:.0f})" for r in results)
        print(f"| Coverage of {name} (width in points) |", " | ".join(cells), "|")
    for title, name, results in (
        ("ECE test rejects a perfect simulator", "rejects ECE", null),
        ("ECE test catches 1.5 logits", "rejects ECE", shifted),
        ("Group test rejects equal groups", "rejects groups", null),
        ("Group test catches 1 logit", "rejects groups", unequal),
    ):
        print(f"| {title} |", " | ".join(f"{r[name]:.1%}" for r in results), "|")
    for tasks in (18, 50, 115):
        print(f"False shift alarms a year, 4 series of {tasks} tasks: {false_alarms_a_year(50, 4, tasks):.2f}")
