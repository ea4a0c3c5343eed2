// Whether a simulator can stand in for people, and whether they find the same tasks hard.
const peoplePage = (choice) => [
  findingsBlock("Can it stand in for people?", choice.chosen("calibration", "outcome_gap"), choice),
  side(gapFigure(choice), levelsFigure(choice)),
];

const gapOf = (row) => (known(row.benchmark_gap) ? estimate(row, "benchmark_gap", "benchmark_gap_") : estimate(row, "signed_gap", "gap_"));

function gapFigure(choice) {
  const compared = choice.rows("calibration").filter(everyone), margin = compared.find((row) => row.margin)?.margin ?? 0;
  const band = {data: {values: [{}]}, mark: {type: "rect", ...BAND}, encoding: {x: at(-margin), x2: {datum: margin}}};
  return figure({
    title: "Success with each simulator, minus success with people", mart: "marts.calibration", write: points,
    note: "A simulator is proven once nearly all of its line is inside the shaded margin.",
    rows: compared.map((row) => ({label: row.simulator, lane: 1, to: behind({user: [PEOPLE, userKey(row.simulator)]}), ...gapOf(row)})),
    spec: (rows) => intervals(rows, "too hard ← gap in points → too easy", points, {under: [band, rule({x: at(0)})]}),
  });
}

// The chosen simulator's levels of difficulty, each with its tasks.
const levelsOf = (choice) => (choice.levels ??= choice.simulated("difficulty"));
const levelOf = (row) => String(Math.round(100 * row.level));

// By what happened: a level is rounded, and would call 2 passes in 4 trials 60%.
function levelName({lowest, highest, successes, trials}) {
  const share = (rate) => `${Math.round(100 * rate)}%`;
  if (lowest !== highest) return `passed ${share(lowest)} to ${share(highest)}`;
  return trials ? `passed ${successes} of ${trials}` : `passed ${share(lowest)}`;
}

function levelsFigure(choice) {
  const label = (row) => `tasks where ${choice.simulator} scores ${percent(row.simulated_rate)}`;
  const x = axis("x", `success with ${choice.simulator}`, percent, {scale: {domain: [0, 1], padding: 8, nice: false}});
  const expected = {x, y: {field: "expected_low", type: "quantitative"}, y2: {field: "expected_high"}};
  return figure({
    title: "People's success on easy and hard tasks", findings: choice.chosen("difficulty").map((one) => findingView(one, choice)), mart: "marts.calibration_levels", write: percent,
    note: "With a perfect simulator, 95% of points would fall in the shaded band. It strays from the diagonal because a few trials exaggerate how easy or hard a task is.",
    rows: choice.simulated("levels").map((row) => ({label: label(row), ...asUser(null), x: row.simulated_rate, to: behind({user: PEOPLE, task: row.task_ids}),
      expected_low: row.expected_low, expected_high: row.expected_high, ...estimate(row, "human_rate")})),
    spec: (rows) => scatter(rows, x, "success with people", percent, {...WHOLE, bare: true, height: 350, under: [
      {mark: rows.length > 1 ? {type: "area", ...BAND} : {type: "rule", ...BAND, strokeWidth: 24}, encoding: expected},
      rule({x: at(0), y: at(0), x2: {datum: 1}, y2: {datum: 1}}),
    ]}),
  });
}
