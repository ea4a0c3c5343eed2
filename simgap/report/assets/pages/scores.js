// Every user's main figures, side by side.
const VERDICTS = {can_stand_in: "✓ yes", cannot_stand_in: "✗ no", undecided: "not proven"};
// With fewer judged episodes than this, UFS is given as a count.
const ENOUGH_FOR_A_SHARE = 10;

function scoresPage(choice) {
  const users = choice.rows("success"), of = (name, user, test = () => true) => choice.rows(name).find((row) => row.simulator === user && test(row)) ?? {};
  const lines = users.map((row) => {
    const [fit, usi, ufs] = [of("calibration", row.simulator, everyone), of("usi", row.simulator), of("fidelity", row.simulator)];
    const writing = of("behaviour", row.simulator), {cost} = of("cost", row.simulator);
    return {
      "User": cell(breakable(row.simulator ?? "people"), link(sizeOf(row), behind(ofUser(row.simulator)))),
      "Success": known(row.success_rate) && cell(percent(row.success_rate) + (row.reward_trusted ? " (not replayed)" : ""), range(row.ci_low, row.ci_high, percent)),
      "Stands in for people?": fit.verdict && cell(VERDICTS[fit.benchmark_verdict] ?? "–", `on like tasks: ${VERDICTS[fit.verdict]}`),
      "Error by difficulty": known(fit.ece) && cell(percent(fit.ece), `noise ${percent(fit.ece_floor)}`),
      "Likeness to people": known(usi.usi) && cell(plain(usi.usi) + (usi.terms === 5 ? "*" : ""), range(usi.ci_low, usi.ci_high, plain)),
      "Told from people": known(writing.auc) && cell(hundredths(writing.auc), range(writing.ci_low, writing.ci_high, hundredths)),
      "Meets the criteria": known(ufs.ufs) && fidelityCell(ufs),
      "Cost an episode": known(cost) && dollars(cost),
    };
  });
  const header = Object.keys(lines[0]).filter((name) => lines.some((line) => line[name]));
  const meanings = {
    "Success": "is over that user's own tasks.",
    "Error by difficulty": "(ECE) is how far off it is on easy and hard tasks. A perfect simulator would score the noise.",
    "Likeness to people": `(USI) is from 0 to 100. People's own row compares them with each other${choice.rows("usi").some((row) => row.terms === 5) ? ", and * is without a survey" : ""}.`,
    "Told from people": "(AUC) is how well a classifier tells its writing from people's. At 0.5 it is guessing.",
    "Meets the criteria": "(UFS) is the share of judged episodes in which the user meets every criterion, such as giving no detail before it is asked for.",
  };
  return header.length > 1 && [
    element("section", {id: "scorecard"}, heading("Each user"),
      table(header, lines.map((line) => header.map((name) => line[name] || "–"))),
      header.map((name) => meanings[name] && element("p", {className: "quiet"}, strong(name), ` ${meanings[name]}`))),
    side(
      successFigure(choice),
      findingsBlock("Does the simulator matter?", choice.findings("spread"), choice),
      findingsBlock("What would people score?", choice.findings("corrected_success"), choice),
      findingsBlock("How often does the agent succeed?", choice.findings("success"), choice)),
  ];
}

const successFigure = (choice) => choice.rows("success").filter((row) => row.episodes).length > 1 && figure({
  title: "Success with each user", mart: "marts.success", write: percent,
  rows: choice.rows("success").map((row) => ({label: row.simulator ?? "people", lane: laneOf(row.simulator), to: behind(ofUser(row.simulator)), ...estimate(row, "success_rate")})),
  spec: (rows) => intervals(rows, "success", percent, WHOLE),
});

function sizeOf(row) {
  const scored = (row.episodes > 0 || !row.ungraded) && `${whole(row.episodes)} scored, on ${counted(row.tasks, "task")}`;
  return nodes(scored, row.ungraded > 0 && `${counted(row.ungraded, "chat")}, not graded`, row.errors > 0 && counted(row.errors, "error")).join("; ");
}

// The judge may have seen only a few of the row's episodes.
function fidelityCell({ufs, episodes, violations, ci_low: low, ci_high: high}) {
  if (episodes < ENOUGH_FOR_A_SHARE) return cell(`${episodes - violations} of ${episodes} judged`, "too few for a share");
  return cell(percent(ufs), `${range(low, high, percent)}, of ${whole(episodes)} judged`);
}
