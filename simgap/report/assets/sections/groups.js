// Which groups of people the agent and the simulator serve worse.
function groupsSection(choice) {
  const all = choice.rows("disparities"), isCrossed = (row) => row.attribute.includes(CROSSED), isSingle = (row) => !everyone(row) && !isCrossed(row);
  if (!all.length) return missing("This needs people's transcripts and a participant table, with 5 people in a group: `simgap ingest FILE --human --participants TABLE`.");
  const to = (row) => behind({user: "people", group: groupOf(row)}), fitted = choice.simulated("calibration").filter(isSingle);
  const crossings = distinct(all.filter(isCrossed), "attribute").map((attribute) => {
    const rows = all.filter((row) => row.attribute === attribute).map((row) => {
      const [who, ...rest] = row.group_name.split(CROSSED);
      return {label: rest.join(CROSSED), who, to: to(row), ...estimate(row, "success_rate")};
    });
    const names = distinct(rows, "who");
    return figure({
      title: `People's success by ${attribute}`, mart: "marts.disparities", write: percent,
      note: textOf(choice.findings("interaction").filter((one) => one.attribute === attribute)),
      rows: rows.map((row) => ({...row, lane: 2 + names.indexOf(row.who)})).sort((a, b) => naturally(a.label, b.label)),
      spec: (shown) => intervals(shown, "success", percent, WHOLE),
    });
  });
  return side(
    figure({
      title: "People's success by group", mart: "marts.disparities", write: percent,
      note: "Intervals allow for the choice of tasks, so two may overlap although the groups differ on the same tasks. Groups under 5 people are not shown.",
      rows: all.filter(isSingle).map((row) => ({label: groupOf(row), lane: 0, to: to(row), ...estimate(row, "success_rate")})),
      spec: (rows) => intervals(rows, "success", percent, WHOLE),
    }),
    fitted.length ? figure({
      title: `ECE of ${choice.simulator}, by group`, key: "ECE by group", mart: "marts.calibration", write: percent,
      note: "The black mark is the noise floor. An interval that reaches 0 is not distinguishable from noise.",
      rows: fitted.map((row) => ({label: groupOf(row), lane: 1, to: to(row), beside: row.ece_floor, ...estimate(row, "ece", "ece_")})),
      spec: (rows) => intervals(rows, "ECE", percent),
    }) : missing('ECE by group needs this simulator on the tasks that people did: set `tasks = "human"`, then `simgap run`.'),
    crossings);
}
