// The top of the page: the decision and its next step, and then the findings under their questions.
const MOST_FINDINGS = 8;

function leadSection(choice) {
  const {lead} = choice, about = `${choice.agent} on ${choice.benchmark}`;
  if (!lead) return element("h2", {}, about);
  const question = Object.keys(data.questions).find((one) => data.questions[one].includes(lead.kind));
  const {headline, detail, smallPrint} = partsOf(lead);
  return [
    element("div", {},
      element("p", {className: "quiet"}, strong(about), ` · ${question}`),
      element("h2", {className: headline.length > 90 ? "long" : ""}, withCode(headline)),
      findingTable(lead),
      detail && paragraph(detail),
      findingQuotes(lead),
      lead.next_step && element("p", {className: "next"}, strong("Next. "), withCode(lead.next_step)),
      element("p", {}, findingLinks(lead, "Read the episodes")),
      smallPrint && paragraph(smallPrint, "quiet")),
    gapFigure(choice) || writingFigure(choice) || (lead.kind === "next_turn" && turnFigure(choice)),
  ];
}

// A decision is short, and its caveat is part of it. Another finding leads with its first sentence, less its statistics.
function partsOf({kind, claim, caveats}) {
  const [, first, statistics, more] = (kind !== "decision" && /^(.+?)(?: \((AUC [^)]+)\))?\.(?: (.*))?$/s.exec(claim)) || [];
  if (!first) return {headline: claim, detail: caveats.join(" ")};
  return {headline: `${first}.`, detail: more, smallPrint: nodes(statistics && `${statistics}.`, caveats).join(" ")};
}

function gapFigure(choice) {
  const compared = choice.rows("calibration").filter(everyone), margin = compared.find((row) => row.margin)?.margin ?? 0;
  const band = {data: {values: [{}]}, mark: {type: "rect", color: BAND}, encoding: {x: at(-margin), x2: {datum: margin}}};
  return compared.length > 0 && figure({
    title: "Success with each simulator, minus success with people", mart: "marts.calibration", write: points,
    note: "A simulator is proven once nearly all of its line is inside the shaded margin. Click a point of any chart for its episodes.",
    rows: compared.map((row) => ({label: row.simulator, lane: 1, to: behind({simulator: row.simulator}),
      ...(known(row.benchmark_gap) ? estimate(row, "benchmark_gap", "benchmark_gap_") : estimate(row, "signed_gap", "gap_"))})),
    spec: (rows) => intervals(rows, "gap, in points", points, {under: [band, rule({x: at(0)})]}),
  });
}

function writingFigure(choice) {
  const compared = choice.rows("behaviour");
  return compared.length > 0 && figure({
    title: "How well a classifier tells each simulator from people", mart: "marts.behaviour_gap", write: hundredths,
    note: "At 0.5 it is guessing, and at 1 it is always right. Click a point of any chart for its episodes.",
    rows: compared.map((row) => ({label: row.simulator, lane: 1, to: behind({simulator: row.simulator}), ...estimate(row, "auc")})),
    spec: (rows) => intervals(rows, "AUC", hundredths, {...WHOLE, under: [rule({x: at(0.5)})]}),
  });
}

const stepsOf = (findings, said = []) => distinct(findings, "next_step")
  .filter((step) => step && !said.some((one) => one.next_step === step)).map((step) => paragraph(step, "quiet"));

function answerSection(choice) {
  const answers = Object.entries(data.questions).map(([question, kinds]) => {
    const findings = choice.findings(...kinds).filter((one) => one !== choice.lead && one.benchmark !== null);
    const isChosen = (one) => one.simulator === choice.simulator;
    // However many there are, those on the chosen simulator are in sight. One on writing is long, and they are much alike.
    const most = !kinds.includes("behaviour") ? MOST_FINDINGS : Number(!choice.withSimulator("behaviour").length);
    const first = findings.filter((one, number) => number < most || isChosen(one)), rest = findings.filter((one) => !first.includes(one));
    return findings.length > 0 && [element("dt", {}, question), element("dd", {},
      first.map((one) => findingView(one, {isChosen: isChosen(one) && choice.offered.simulator.length > 1})),
      rest.length > 0 && disclosure(question, `${rest.length} more`, rest.map((one) => findingView(one)), stepsOf(rest, first)),
      stepsOf(first))];
  });
  return nodes(answers).length > 0 && element("dl", {}, answers);
}
