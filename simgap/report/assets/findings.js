// A finding, with the way to the episodes behind it.
const ACROSS_USERS = ["decision", "calibration", "corrected_success", "difficulty", "behaviour", "tuning", "groups", "ranking", "trend"];
const OF_A_BATCH = ["change", "shift", "low_coverage", "model_changed"];

function episodesOf(one) {
  if (one.group_name && one.group_name !== "all") return {user: "people", group: groupOf(one)};
  if (one.kind === "failures") return {user: "all", ...(one.rule ? {rule: one.rule} : {outcome: "failure"})};
  if (one.simulator === null) return {user: one.user_kind === "human" || ["groups", "interaction"].includes(one.kind) ? "people" : "all"};
  // A tuned simulator has no episodes until it is run.
  if (!tables.success.some((row) => row.simulator === one.simulator)) return {user: "all"};
  if (ACROSS_USERS.includes(one.kind)) return {simulator: one.simulator, level: one.level};
  return {...ofUser(one.simulator), batch: OF_A_BATCH.includes(one.kind) ? one.batch : null};
}

function findingLinks(one, text = "Episodes") {
  const examples = one.examples.slice(0, 6).map((id, number, all) => link(all.length > 1 ? `example ${number + 1}` : "an example", {episode: id, beside: null}));
  const first = one.kind === "next_turn" ? link("The turns, side by side", {section: "next-turn"}) : link(text, behind(episodesOf(one)));
  return element("span", {className: "behind"}, between([first, examples], " · "));
}

const findingTable = (one) => one.table && table(one.table.header, one.table.rows);

// A simulated turn beside a real one. One that the file may not hold has only its `who`.
function findingQuotes({quotes}) {
  const held = quotes.filter((quote) => quote.episode_id);
  const turn = ({who, text, episode_id: episode}) => element("blockquote", {},
    element("small", {}, episode ? link(who, {episode, beside: null}) : who),
    episode ? element("q", {dir: "auto"}, text) : element("span", {className: "quiet"}, "Left out, as this file may be shared."));
  return quotes.length > 0 && [
    element("div", {className: "quotes"}, quotes.map(turn)),
    distinct(held, "episode_id").length === 2 && element("p", {className: "behind"}, link("Both conversations, side by side", {episode: held[0].episode_id, beside: held[1].episode_id})),
    held.length < quotes.length && paragraph("`simgap report --include-people` adds what comes from people.", "quiet"),
  ];
}

function findingView(one, {before, isChosen} = {}) {
  const text = one.table ? one.claim : [one.claim, ...one.caveats].join(" ");
  return element("div", {className: isChosen ? "finding chosen" : "finding"},
    element("p", {}, before && strong(before), withCode(text), " ", findingLinks(one)),
    one.table && [findingTable(one), one.caveats.map((caveat) => paragraph(caveat))], findingQuotes(one));
}

const textOf = (findings) => findings.map((one) => [one.claim, ...one.caveats].join(" ")).join(" ");
