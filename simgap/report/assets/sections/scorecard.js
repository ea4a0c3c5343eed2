// Every user's main figures, side by side.
const VERDICTS = {can_stand_in: "✓ yes", cannot_stand_in: "✗ no", undecided: "undecided"};
// With fewer judged episodes than this, UFS is given as a count.
const ENOUGH_FOR_A_SHARE = 10;

function scorecardSection(choice) {
  const users = choice.rows("success"), of = (name, user, test = () => true) => choice.rows(name).find((row) => row.simulator === user && test(row)) ?? {};
  const lines = users.map((row) => {
    const [fit, usi, ufs] = [of("calibration", row.simulator, everyone), of("usi", row.simulator), of("fidelity", row.simulator)];
    const writing = of("behaviour", row.simulator);
    return {
      "user": cell(row.simulator === null ? "people" : link(row.simulator, {simulator: row.simulator, page: null}), link(sizeOf(row), behind(ofUser(row.simulator)))),
      "stands in here?": fit.verdict && cell(VERDICTS[fit.benchmark_verdict] ?? "–", `tasks like these: ${VERDICTS[fit.verdict]}`),
      "success": known(row.success_rate) && cell(percent(row.success_rate) + (row.reward_trusted ? " (not replayed)" : ""), range(row.ci_low, row.ci_high, percent)),
      "ECE": known(fit.ece) && cell(percent(fit.ece), `floor ${percent(fit.ece_floor)}, p ${fit.p_value.toFixed(3)}`),
      "USI": known(usi.usi) && cell(plain(usi.usi) + (usi.terms === 5 ? "*" : ""), range(usi.ci_low, usi.ci_high, plain)),
      "AUC": known(writing.auc) && cell(hundredths(writing.auc), range(writing.ci_low, writing.ci_high, hundredths)),
      "UFS": known(ufs.ufs) && fidelityCell(ufs),
      "cost an episode": known(of("cost", row.simulator).cost) && dollars(of("cost", row.simulator).cost),
    };
  });
  const header = Object.keys(lines[0]).filter((name) => lines.some((line) => line[name]));
  const meanings = {
    "success": "Each success rate is over that user's own tasks.",
    "ECE": "ECE is how far off it is by task difficulty; a perfect simulator would score the floor.",
    "USI": `USI (0–100) is likeness to people, whose own row compares them with each other${choice.rows("usi").some((row) => row.terms === 5) ? "; * is without a survey" : ""}.`,
    "AUC": "AUC is how well a classifier tells its writing from people's; 0.5 is guessing.",
    "UFS": "UFS is the share of judged episodes in which the user meets every criterion, such as giving no detail before it is asked for.",
  };
  const lacking = !choice.isScored ? ["No episode is scored, so the sections on success and errors are left out."]
    : [!header.includes("ECE") && "ECE needs people's transcripts.", !header.includes("UFS") && "UFS needs a `[judge]`."];
  return [
    choice.findings("unreliable").map((one) => element("p", {}, strong(textOf([one])), " ", findingLinks(one))),
    table(header, lines.map((line) => header.map((name) => line[name] || "–")), {chosen: users.findIndex((row) => row.simulator === choice.simulator)}),
    choice.findings("success").flatMap((one) => one.caveats).map((caveat) => paragraph(caveat)),
    paragraph(nodes(header.map((name) => meanings[name]), lacking, "From `marts.success`, `calibration`, `usi`, `behaviour_gap`, `fidelity` and `cost`.").join(" "), "quiet"),
    users.filter((row) => row.episodes).length > 1 && figure({
      title: "Success with each user", mart: "marts.success", write: percent,
      rows: users.map((row) => ({label: row.simulator ?? "people", lane: laneOf(row.simulator), to: behind(ofUser(row.simulator)), ...estimate(row, "success_rate")})),
      spec: (rows) => intervals(rows, "success", percent, WHOLE),
    }),
  ];
}

function sizeOf(row) {
  const scored = (row.episodes > 0 || !row.ungraded) && `${counted(row.episodes, "episode")}, ${counted(row.tasks, "task")}`;
  return nodes(scored, row.ungraded > 0 && `${counted(row.ungraded, "chat")}, not graded`, row.errors > 0 && counted(row.errors, "error")).join("; ");
}

// The judge may have seen only a few of the row's episodes.
function fidelityCell({ufs, episodes, violations, ci_low: low, ci_high: high}) {
  if (episodes < ENOUGH_FOR_A_SHARE) return cell(`${episodes - violations} of ${episodes} judged`, "too few for a share");
  return cell(`${percent(ufs)} of ${whole(episodes)} judged`, range(low, high, percent));
}
