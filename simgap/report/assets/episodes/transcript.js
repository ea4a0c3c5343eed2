// An episode's turns: its messages, calls and results.
const SPEAKERS = {user: "user", assistant: "agent", tool: "result"};
// A result with more lines or characters than this is folded.
const FOLDED_LINES = 6, FOLDED_LENGTH = 500;

const callsOf = (one) => one.calls.map(([position, name, given, isWrite, ran, refused, byUser]) =>
  ({position, kind: "call", speaker: byUser ? "user's call" : "call", name, given, isWrite, byUser, note: ran ? (refused ? " (refused)" : "") : " (not run)"}));

const turnsOf = (one) => [...one.messages.map(([position, kind, text]) => ({position, kind, speaker: SPEAKERS[kind], text})), ...callsOf(one)]
  .sort((a, b) => a.position - b.position);

// Returns the function that draws one of its turns. A call's `differing` names the arguments to mark.
function turnDrawer(one, side, terms) {
  const blamed = new Set(one.attributions.filter((row) => [one.source_origin, "rules"].includes(row.layer)).flatMap((row) => row.positions ?? []));
  const wrong = new Set([...one.evidence, ...one.violations].map((row) => row.position).concat(one.faults.flatMap((row) => row.positions)));
  return (turn) => {
    const {position, kind, differing} = turn, mark = blamed.has(position) ? "blamed" : wrong.has(position) ? "wrong" : "";
    const said = markWords(element("div", {className: "said", dir: "auto"}, contentOf(turn)), terms);
    const lines = said.textContent.split("\n").length, isLong = kind === "tool" && (lines > FOLDED_LINES || turn.text.length > FOLDED_LENGTH);
    said.classList.toggle("folded", isLong && !said.querySelector("mark"));
    const node = element("div", {className: `turn ${kind} ${mark} ${turn.isWrite ? "write" : ""} ${differing ? "differs" : ""}`, tabIndex: -1},
      element("span", {}, turnLink(side, position, `${position} ${turn.speaker}`),
        mark && element("small", {}, mark === "blamed" ? "▶ the blame rests here" : "▷ an error"), differing && element("small", {}, "≠ first difference"),
        isLong && button("more or less", () => said.classList.toggle("folded"))),
      said);
    node.dataset.turn = `${side}${position}`;
    return node;
  };
}

function contentOf({kind, text, name, given, note, differing}) {
  if (kind === "user") return text;
  if (kind !== "call") return kind === "tool" ? breakable(indented(text)) : markdown(text);
  // Each argument starts a line with two spaces, and so does nothing else but the end of one.
  const parts = indented(given).split(/(?=\n {2}"|\n}$)/), nameIn = (part) => JSON.parse(/^\n {2}("(?:[^"\\]|\\.)*"):/.exec(part)?.[1] ?? '""');
  const marked = (content, isMarked) => (isMarked ? element("ins", {}, content) : content);
  return [marked(strong(name), differing?.length === 0), " ",
    parts.map((part) => marked(breakable(part), (parts.length === 1 || nameIn(part) !== "") && differing?.includes(nameIn(part)))), note];
}
