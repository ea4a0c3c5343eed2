// How people and the simulator write, and what a simulator changed from its baseline.
const DIMENSIONS = {d1: "style (D1)", d2: "information (D2)", d3: "clarification (D3)", d4: "reaction (D4)", eval: "survey"};

const writingFigure = (choice) => figure({
  title: "How well a classifier tells each simulator from people", mart: "marts.behaviour_gap", write: hundredths,
  note: "At 0.5 it is guessing, and at 1 it is always right.",
  rows: choice.rows("behaviour").map((row) => ({label: row.simulator, lane: 1, to: behind({user: [PEOPLE, userKey(row.simulator)]}), ...estimate(row, "auc")})),
  spec: (rows) => intervals(rows, "told from people (AUC)", hundredths, {...WHOLE, under: [rule({x: at(0.5)})]}),
});

function listsNote(version) {
  if (version.startsWith("odyssim-unverified")) return `The patterns (${version}) are from a file that differs from the one that USI's authors published.`;
  if (version.startsWith("odyssim-")) return `The patterns are those of USI's authors (${version}). They pool both domains, as marts.usi does under tau1-airline+tau1-retail.`;
  return `The word lists (${version}) are not those of USI's authors, so these are not the leaderboard's scores.`;
}

function stylePage(choice) {
  const measures = choice.both("style"), scores = choice.both("usi"), moved = choice.simulated("interventions");
  const point = (row) => ({...asUser(row.simulator), to: behind(ofUser(row.simulator))});
  const chart = (title, labels, write, unit, options) => figure({
    title, mart: "marts.style", write,
    rows: inOrder(measures, "measure", Object.keys(labels)).map((row) => ({label: labels[row.measure], ...point(row), ...estimate(row, "value")})),
    spec: (rows) => intervals(rows, unit, write, options),
  });
  return [findingsBlock("Does it write like people?", choice.chosen("behaviour").filter((one) => one.simulator), choice), side(
    writingFigure(choice),
    chart("How they write", {user_politeness: "user is polite", user_questions: "user asks", agent_politeness: "agent is polite", agent_questions: "agent asks"}, percent, "share of turns", WHOLE),
    chart("How much", {turns: "user's turns", tool_calls: "tool calls", user_words: "user's words a turn", agent_words: "agent's words a turn"}, plain, "mean in a conversation"),
    scores.some((row) => row.simulator !== null) && figure({
      title: "Likeness to people (USI), part by part", mart: "marts.usi", write: plain,
      note: `People are scored against other people. ${listsNote(scores[0].word_lists)}`,
      rows: Object.entries(DIMENSIONS).flatMap(([name, label]) => scores.map((row) => ({label, ...point(row), ...estimate(row, name, `${name}_`)}))),
      spec: (rows) => intervals(rows, "overlap", plain, {scale: {domain: [0, 100]}}),
    }),
    moved.length > 0 && element("figure", {}, heading(`Change from its baseline, ${moved[0].baseline}`),
      table(["Measure", "Change", "95% interval"], moved.map((row) => {
        const write = /success|ece|questions|politeness/.test(row.measure) ? points : plain;
        return [words(row.measure), write(row.change), range(row.ci_low, row.ci_high, write)];
      })), caption("Rates are in points.", "marts.interventions")))];
}
