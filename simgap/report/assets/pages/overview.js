// The first screen: the answer, what changes it, a card for each simulator, who fares worst, and the next step.
const MOST_WARNINGS = 3, MOST_CARDS = 8;
const MARKS = {good: "✓", open: "?", bad: "✗", none: "–"};

function overviewPage(choice) {
  const lead = choice.lead ?? choice.findings("success")[0], {headline, detail, smallPrint} = lead ? partsOf(lead) : {headline: "No episode is scored yet."};
  // Sound data comes before any answer.
  const step = [...choice.findings("unreliable"), lead, ...choice.findings("failures", "no_comparison", "behaviour")].find((one) => one?.next_step)?.next_step;
  const cards = userCards(choice), isWorst = (one) => one !== lead && (one.kind === "groups" ? !one.simulator : one.filter.group || one.filter.tag);
  return [
    element("div", {id: "lead"},
      element("h2", {className: headline.length > 110 ? "long" : ""}, withCode(headline)),
      lead && element("p", {}, withCode(detail ?? ""), " ", findingLinks(lead, choice)),
      lead && findingQuotes(lead),
      smallPrint && disclosure("small print", "The details", paragraph(smallPrint, "quiet"))),
    warningsBlock(choice),
    side(
      findingsBlock("Who fares worst", choice.findings("groups", "outcomes").filter(isWorst).slice(0, 1).map(inBrief), choice),
      step && element("section", {className: "next"}, heading("The next step"), paragraph(step))),
    cards.length > 0 && element("div", {className: "cards"}, cards.slice(0, MOST_CARDS)),
    cards.length > MOST_CARDS && disclosure("cards", `${cards.length - MOST_CARDS} more simulators`, element("div", {className: "cards"}, cards.slice(MOST_CARDS))),
    side(gapFigure(choice) || writingFigure(choice) || turnFigure(choice) || successFigure(choice) || outcomeFigures(choice)[0]?.firstChild,
      findingsBlock("Why it fails", choice.findings("failures").slice(0, 1).map(inBrief), choice)),
  ];
}

const inBrief = (one) => ({...one, next_step: null});

// A decision is short, and its caveat is part of it. Another finding leads with its first sentence, less its statistics.
function partsOf({kind, claim, caveats}) {
  const [, first, statistics, more] = (kind !== "decision" && /^(.+?)(?: \((AUC [^)]+)\))?\.(?: (.*))?$/s.exec(claim)) || [];
  if (!first) return {headline: claim, detail: caveats.join(" ")};
  return {headline: `${first}.`, detail: more, smallPrint: nodes(statistics && `${statistics}.`, caveats).join(" ")};
}

function warningsBlock(choice) {
  const latest = new Set(choice.findings("change").map((one) => JSON.stringify([one.simulator, one.batch])));
  const flags = choice.findings("shift", "low_coverage", "model_changed").filter((one) => latest.has(JSON.stringify([one.simulator, one.batch])));
  const grave = choice.findings("unreliable"), others = [...flags, ...choice.findings("warning").sort((a, b) => b.episodes - a.episodes)];
  return grave.length + others.length > 0 && element("section", {id: "warnings", role: "note"}, heading("Before you rely on this"),
    [...grave, ...others.slice(0, MOST_WARNINGS)].map((one) => findingView({...one, caveats: [], examples: []}, choice)),
    others.length > MOST_WARNINGS && element("p", {}, link(`${others.length - MOST_WARNINGS} more, among the checks on the data`, toPage("checks"))));
}

// People first, and then the simulators, from the best verdict to the worst.
function userCards(choice) {
  const judged = ["unreliable", "calibration", "outcome_gap", "behaviour", "next_turn"].flatMap((kind) =>
    choice.findings(kind).filter((one) => one.verdict).sort((a, b) => (b.verdict[0] === "bad") - (a.verdict[0] === "bad")));
  const users = [...new Set([...choice.rows("success"), ...judged].map((one) => one.simulator))];
  const rank = (user) => {
    const one = judged.find(({simulator}) => simulator === user);
    return user === null ? -1 : 2 * Object.keys(MARKS).indexOf(one?.verdict[0] ?? "none") + (one?.kind !== "calibration");
  };
  // People alone, with no rate, would be a card with nothing on it.
  if (!users.some(known) && !choice.isScored) return [];
  return users.sort((a, b) => rank(a) - rank(b)).map((user) => userCard(choice, user, judged.filter((one) => one.simulator === user)));
}

function userCard(choice, user, [judged, ...others]) {
  const of = (name, test = () => true) => choice.rows(name).find((row) => row.simulator === user && test(row));
  const [success, fit, cost] = [of("success"), of("calibration", everyone), of("cost")?.cost], gap = fit && gapOf(fit);
  const [grade, verdict] = judged?.verdict ?? ["none", user === null ? "The yardstick" : fit ? "Plays one group, so no verdict" : "Not compared with people"];
  const page = {calibration: "people", outcome_gap: "people", behaviour: "style", next_turn: "next-turn", unreliable: "checks"}[judged?.kind];
  const also = others.find((one) => one.kind !== judged.kind && one.kind !== "calibration");
  return element("article", {className: `card ${grade}`},
    element("h3", {}, page ? link(breakable(user ?? "People"), {...toPage(page), ...(success && user ? {simulator: user} : {})}) : breakable(user ?? "People")),
    (user !== null || judged) && element("p", {className: "verdict"}, `${MARKS[grade]} ${verdict}`),
    known(success?.success_rate) && element("p", {}, element("b", {}, percent(success.success_rate)), " success ", element("small", {}, range(success.ci_low, success.ci_high, percent))),
    known(gap?.value) && element("p", {}, `${plain(100 * Math.abs(gap.value))} points ${gap.value < 0 ? "below" : "above"} people on their tasks `, element("small", {}, range(gap.low, gap.high, points))),
    also && paragraph(also.verdict[1]),
    success && element("p", {className: "quiet"}, link(sizeOf(success), behind(ofUser(user))), cost > 0 && ` · ${dollars(cost)} each`));
}
