// How people and the simulator write, and what a simulator changed from its baseline.
const DIMENSIONS = {d1: "D1 style", d2: "D2 information", d3: "D3 clarification", d4: "D4 reaction", eval: "survey"};

function listsNote(version) {
  if (version.startsWith("odyssim-unverified")) return `The patterns (${version}) are from a file that differs from the one that USI's authors published.`;
  if (version.startsWith("odyssim-")) return `The patterns are those of USI's authors (${version}). They pool both domains, as marts.usi does under tau1-airline+tau1-retail.`;
  return `The word lists (${version}) are not those of USI's authors, so these are not the leaderboard's scores.`;
}

function styleSection(choice) {
  const measures = choice.both("style"), scores = choice.both("usi"), moved = choice.simulated("interventions");
  if (!measures.length) return missing("This needs episodes in which the user says something.");
  const point = (row) => ({...asUser(row.simulator), to: behind(ofUser(row.simulator))});
  const chart = (title, labels, write, unit, options) => figure({
    title, mart: "marts.style", write,
    rows: inOrder(measures, "measure", Object.keys(labels)).map((row) => ({label: labels[row.measure], ...point(row), ...estimate(row, "value")})),
    spec: (rows) => intervals(rows, unit, write, options),
  });
  return side(
    // Where there are no scores to compare, the page opens with it.
    choice.rows("calibration").length > 0 && writingFigure(choice),
    chart("How they write", {user_politeness: "user is polite", user_questions: "user asks", agent_politeness: "agent is polite", agent_questions: "agent asks"}, percent, "share of turns", WHOLE),
    chart("How much", {turns: "user's turns", tool_calls: "tool calls", user_words: "user's words a turn", agent_words: "agent's words a turn"}, plain, "mean in a conversation"),
    scores.some((row) => row.simulator !== null) ? figure({
      title: "Likeness to people, by dimension of USI", mart: "marts.usi", write: plain,
      note: `People are scored against other people. ${listsNote(scores[0].word_lists)}`,
      rows: Object.entries(DIMENSIONS).flatMap(([name, label]) => scores.map((row) => ({label, ...point(row), ...estimate(row, name, `${name}_`)}))),
      spec: (rows) => intervals(rows, "overlap", plain, {scale: {domain: [0, 100]}}),
    }) : needsBoth("The User-Sim Index", choice),
    moved.length > 0 && element("figure", {key: "baseline"}, element("h3", {}, `Change from its baseline, ${moved[0].baseline}`),
      table(["measure", "change", "95% interval"], moved.map((row) => {
        const write = /success|ece|questions|politeness/.test(row.measure) ? points : plain;
        return [words(row.measure), write(row.change), range(row.ci_low, row.ci_high, write)];
      })), caption("Rates are in points.", "marts.interventions")));
}
