// Whether the simulator and people find the same tasks hard.
// The levels, each with its tasks. They are those of the study's reference simulator, where it has one.
function levelsOf(choice) {
  const from = choice.simulated("levels")[0]?.levels_from ?? choice.simulator;
  return (choice.levels ??= choice.rows("difficulty").filter((row) => row.simulator === from));
}

// By what happened: a level is rounded, and would call 2 passes in 4 trials 60%.
function levelName({lowest, highest, successes, trials}) {
  const share = (rate) => `${Math.round(100 * rate)}%`;
  if (lowest !== highest) return `passed ${share(lowest)} to ${share(highest)}`;
  return trials ? `passed ${successes} of ${trials}` : `passed ${share(lowest)}`;
}

function difficultySection(choice) {
  const levels = choice.simulated("levels"), tasks = levelsOf(choice);
  if (!levels.length) {
    return [needsBoth("This", choice), tasks.length > 0 && figure({
      title: `Tasks by their trials with ${choice.simulator}`, key: "difficulty", mart: "marts.difficulty", write: whole,
      rows: tasks.map((row) => ({label: levelName(row), value: row.tasks.length, to: behind({user: "simulator", level: row.level})})),
      spec: (rows) => bars(rows, "tasks"),
    })];
  }
  const label = ({level, levels_from: from, simulated_rate: rate}) => {
    const same = tasks.find((row) => row.level === level);
    return same ? `tasks where ${from} ${levelName(same)}` : `tasks where ${choice.simulator} scores ${percent(rate)}`;
  };
  const x = axis("x", `success with ${choice.simulator}`, percent, {scale: {domain: [0, 1], padding: 8, nice: false}});
  const expected = {x, y: {field: "expected_low", type: "quantitative"}, y2: {field: "expected_high"}};
  return [choice.withSimulator("difficulty").map((one) => findingView(one)), figure({
    title: "People's success on the tasks at each level of difficulty", key: "difficulty", mart: "marts.calibration_levels", write: percent,
    note: "With a perfect simulator, 95% of points would fall in the shaded band. It strays from the diagonal because a few trials exaggerate how easy or hard a task is.",
    rows: levels.map((row) => ({label: label(row), ...asUser(null), x: row.simulated_rate, to: behind({user: "people", level: row.level}),
      expected_low: row.expected_low, expected_high: row.expected_high, ...estimate(row, "human_rate")})),
    spec: (rows) => scatter(rows, x, "success with people", percent, {...WHOLE, bare: true, height: 350, under: [
      {mark: rows.length > 1 ? {type: "area", color: BAND} : {type: "rule", color: BAND, strokeWidth: 24}, encoding: expected},
      rule({x: at(0), y: at(0), x2: {datum: 1}, y2: {datum: 1}}),
    ]}),
  })];
}
