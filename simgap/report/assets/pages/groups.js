// Which groups of people the agent and the simulator serve worse.
function groupsPage(choice) {
  const all = choice.rows("disparities"), isCrossed = (row) => row.attribute.includes(CROSSED), isSingle = (row) => !everyone(row) && !isCrossed(row);
  const to = (row) => behind({user: PEOPLE, group: groupOf(row)}), fitted = choice.simulated("calibration").filter(isSingle);
  const crossings = distinct(all.filter(isCrossed), "attribute").map((attribute) => {
    const rows = all.filter((row) => row.attribute === attribute).map((row) => {
      const [who, ...rest] = row.group_name.split(CROSSED);
      return {label: rest.join(CROSSED), who, to: to(row), ...estimate(row, "success_rate")};
    });
    const names = distinct(rows, "who");
    return figure({
      title: `People's success by ${attribute}`, mart: "marts.disparities", write: percent,
      note: textOf(choice.findings("interaction").filter((one) => one.attribute === attribute)),
      rows: rows.map((row) => ({...row, lane: 2 + names.indexOf(row.who)})),
      spec: (shown) => intervals(shown, "success", percent, WHOLE),
    });
  });
  const ofEach = (rows) => rows.sort((a, b) => naturally(a.attribute, b.attribute) || b.value - a.value);
  const point = (row, lane) => ({label: groupOf(row), attribute: row.attribute, lane, to: to(row)});
  return [
    findingsBlock("Who is served worse?", choice.chosen("groups"), choice),
    side(
      figure({
        title: "People's success by group", mart: "marts.disparities", write: percent,
        note: "Intervals allow for the choice of tasks, so two may overlap although the groups differ on the same tasks. Groups under 5 people are not shown.",
        rows: ofEach(all.filter(isSingle).map((row) => ({...point(row, 0), ...estimate(row, "success_rate")}))),
        spec: (rows) => intervals(rows, "success", percent, {...WHOLE, isOrdered: true}),
      }),
      figure({
        title: `How far off ${choice.simulator} is for each group`, mart: "marts.calibration", write: percent,
        note: "The upright mark is what noise alone would give. An interval that reaches 0 is not distinguishable from noise.",
        rows: ofEach(fitted.map((row) => ({...point(row, 1), beside: row.ece_floor, ...estimate(row, "ece", "ece_")}))),
        spec: (rows) => intervals(rows, "error by difficulty (ECE)", percent, {isOrdered: true}),
      }),
      crossings),
  ];
}
