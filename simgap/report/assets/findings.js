// A finding, with the way to the episodes that it counts.
const MOST_FINDINGS = 6;

const episodesOf = (one, choice) => behind({...one.filter, benchmark: choice.benchmark, agent: choice.agent});

// The finding that counts just what this view lists, if there is one.
function findingAt(view, choice) {
  const written = (filter) => JSON.stringify([...Object.keys(FILTERS), "first", "q"].map((name) => filter[name] ?? null)), asked = written(view);
  return choice.allFindings.find((one) => Object.keys(one.filter).length > 0 && written(one.filter) === asked && countOf(one, choice));
}

// How many its link lists. Null where that is not the finding's own count, or is not known.
function countOf(one, choice) {
  one.listed ??= new Map();
  if (!one.listed.has(choice.agent)) one.listed.set(choice.agent, {...tally(testsOf(one.filter, choice)), rows: null});
  const {total, isBound} = one.listed.get(choice.agent);
  if (!known(one.episodes)) return isBound ? null : total;
  return (isBound ? total >= one.episodes : total === one.episodes) ? one.episodes : null;
}

function findingLinks(one, choice) {
  const isListed = Object.keys(one.filter).length > 0, count = isListed && countOf(one, choice);
  const listed = isListed && count !== 0 && link(known(count) ? `${counted(count, "episode")} →` : "Related episodes →", episodesOf(one, choice), {className: "counted"});
  const examples = one.examples.slice(0, 3).map((id, number, all) => link(all.length > 1 ? `example ${number + 1}` : "an example", {...CLOSED, episode: id}));
  return element("span", {className: "behind"}, between([listed, examples], " · "));
}

const findingTable = (one) => one.table && table(one.table.header, one.table.rows);

// A simulated turn beside a real one. One that the file may not hold has only its `who`.
function findingQuotes({quotes}) {
  const held = quotes.filter((quote) => quote.episode_id);
  const turn = ({who, text, episode_id: episode}) => element("blockquote", {},
    element("small", {}, episode ? link(who, {...CLOSED, episode}) : who),
    episode ? element("q", {dir: "auto"}, text) : element("span", {className: "quiet"}, "Left out, as this file may be shared."));
  return quotes.length > 0 && [
    element("div", {className: "quotes"}, quotes.map(turn)),
    distinct(held, "episode_id").length === 2 && element("p", {className: "behind"},
      link("Both conversations, side by side", {...CLOSED, episode: held[0].episode_id, beside: held[1].episode_id})),
    held.length < quotes.length && paragraph("`simgap report --include-people` adds what comes from people.", "quiet"),
  ];
}

function findingView(one, choice) {
  const caveats = one.caveats.length > 0 && paragraph(one.caveats.join(" "), "quiet");
  return element("div", {className: `finding ${one.kind}`},
    element("p", {}, withCode(one.claim), " ", findingLinks(one, choice)), findingTable(one), caveats, findingQuotes(one));
}

// Under a heading, with the steps that they call for. Null if there are none.
function findingsBlock(title, findings, choice, most = MOST_FINDINGS) {
  const views = (some) => some.map((one) => findingView(one, choice)), rest = findings.slice(most);
  return findings.length > 0 && element("section", {className: "findings"}, heading(title), views(findings.slice(0, most)),
    rest.length > 0 && disclosure(title, `${rest.length} more`, views(rest)),
    distinct(findings, "next_step").filter(Boolean).map((step) => element("p", {className: "step"}, strong("Next: "), withCode(step))));
}

const textOf = (findings) => findings.map((one) => [one.claim, ...one.caveats].join(" ")).join(" ");
