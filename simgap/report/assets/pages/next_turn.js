// What each simulator would have said at points of people's chats, beside what the customer did say.
const MOST_LEAVING_ROWS = 40;
// Turns need no agent, and a simulator may have turns and no episodes. So they follow the benchmark alone.
const turnRows = (choice, name) => tables[name].filter((row) => row.benchmark === choice.benchmark);

function turnFigure(choice) {
  const compared = turnRows(choice, "next_turn");
  return figure({
    title: "How well a classifier tells its turns from people's", mart: "marts.next_turn", write: hundredths,
    note: "At 0.5 it is guessing, and at 1 it is always right.", synthetic: compared.some((row) => row.is_synthetic),
    rows: compared.map((row) => ({label: row.simulator, lane: 1, ...estimate(row, "auc")})),
    spec: (rows) => intervals(rows, "told from people (AUC)", hundredths, {...WHOLE, under: [rule({x: at(0.5)})]}),
  });
}

function nextTurnPage(choice) {
  const compared = turnRows(choice, "next_turn"), names = distinct(compared, "simulator");
  const leaving = (title, mart, note, rows, labelOf) => figure({
    title, mart, note, write: points,
    rows: rows.map((row) => ({...labelOf(row), ...estimate(row, "leave_gap", "leave_")})),
    spec: (drawn) => intervals(drawn, "it leaves less ← gap in points → more", points, {under: [rule({x: at(0)})]}),
  });
  const split = (kind, title, note) => leaving(title, "marts.next_turn_leaving", note,
    turnRows(choice, "leaving").filter((row) => row.kind === kind).slice(0, MOST_LEAVING_ROWS),
    (row) => ({label: `${row.dimension}: ${row.group_name}`, who: row.simulator, lane: 1 + names.indexOf(row.simulator)}));
  return compared.length > 0 && [
    paragraph("Each simulator was given a real chat up to some point, and wrote the customer's next turn. Matching a turn does not prove matching a score."),
    findingsBlock("Does it say what your customers said next?", data.findings.filter((one) => one.kind === "next_turn" && one.benchmark === choice.benchmark), choice),
    side(
      turnFigure(choice),
      figure({
        title: "Whether its turns fit the conversation", mart: "marts.next_turn", write: hundredths,
        note: "The chance that its turn is nearer to the customer's than its turn in another chat is. At 0.5 it ignores the conversation.",
        rows: compared.map((row) => ({label: row.simulator, lane: 1, ...estimate(row, "relevance", "relevance_")})),
        spec: (rows) => intervals(rows, "relevance", hundredths, {...WHOLE, under: [rule({x: at(0.5)})]}),
      }),
      leaving("How often it leaves, minus how often people do", "marts.next_turn", "", compared, (row) => ({label: row.simulator, lane: 1})),
      split("outcome", "The same, by how the chat went", "How a chat went depends on when its customer left, so even a perfect simulator has a gap here."),
      split("attribute", "The same, by group of people", "Among many, one will stand out by chance: the findings say which are beyond noise.")),
    element("section", {}, heading("Side by side"), pairedTurns(choice, names)),
  ];
}

function pairedTurns(choice, names) {
  const held = data.turns.filter((row) => row.benchmark === choice.benchmark);
  if (!held.length) return missing("The turns are people's words, so they are left out, as this file may be shared. `simgap report --include-people` adds them.");
  const next = (who, said, leaves) => element("blockquote", {}, element("small", {}, who), said && element("q", {dir: "auto"}, said),
    (leaves || !said) && element("em", {}, leaves ? "Leaves the chat." : "Says nothing."));
  const pair = (row) => element("div", {className: "paired"},
    row.earlier > 0 && paragraph(`After ${whole(row.earlier)} earlier messages:`, "quiet"),
    row.history.map(([role, text]) => element("div", {className: `turn ${role}`},
      element("span", {}, role === "user" ? "customer" : "agent"), element("div", {dir: "auto"}, text))),
    !row.history.length && paragraph("The chat begins.", "quiet"),
    element("div", {className: "quotes"}, next("the customer", row.human_said, row.human_leaves), next(row.simulator, row.said, row.leaves)));
  return names.map((name) => {
    const [first, ...rest] = held.filter((row) => row.simulator === name);
    return first && [pair(first), rest.length > 0 && disclosure(`turns of ${name}`, `${rest.length} more of ${name}, drawn at random`, rest.map(pair))];
  });
}
