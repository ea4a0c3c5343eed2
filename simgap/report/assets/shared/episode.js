// One episode: its verdict, the calls expected and made, the change of state, and its transcript.
const SPEAKERS = {user: "user", assistant: "agent", tool: "result"};
const PARTS = {messages: "message", calls: "call", evidence: "error", differences: "changed field", violations: "broken rule", faults: "fault"};

const userOf = (one) => one.simulator ?? "a person";
const titleOf = (one) => (one.task_id === "" ? "Chat" : `Task ${one.task_id}`);
const outcomeTag = (one) => tag(OUTCOMES[one.outcome], one.outcome);
const faultsOf = (one) => [...one.errors.map(words), one.source && `source: ${one.source}`].filter(Boolean).join(", ");

// Always the same parts, so that two episodes line up side by side. `extras` go under the verdict.
function episodeView(one, extras) {
  const article = element("article", {className: "episode"});
  const turnLink = (position) => button(`turn ${position}`, () => {
    const turn = article.querySelector(`[data-position="${position}"]`);
    turn?.scrollIntoView({block: "center"});
    turn?.focus({preventScroll: true});
  });
  const part = (name, title, ...content) =>
    element("div", {className: `part ${name}`}, title && nodes(content).length > 0 && element("h3", {}, title), content);
  fill(article,
    part("about", null, heading(one)),
    part("verdict", null, verdict(one, turnLink), extras),
    part("instruction", "The user's instruction", one.task.instruction && element("p", {dir: "auto"}, one.task.instruction)),
    part("actions", "Expected against actual calls", expectedAndActual(one, turnLink)),
    part("state", "The change of state", changeOfState(one)),
    part("transcript", "Transcript", transcript(one)));
  return article;
}

function heading(one) {
  return [
    element("h2", {className: one.task_id.length > 40 ? "long" : ""}, breakable(titleOf(one)), " ", outcomeTag(one), one.is_synthetic && [" ", tag("synthetic", "synthetic")]),
    element("p", {}, strong(one.agent), " with ", strong(userOf(one)),
      one.groups.length > 0 && ` (${one.simulator === null ? "" : "playing "}${one.groups.filter((name) => !name.includes(" × ")).join("; ")})`),
    element("p", {className: "quiet"}, `${one.benchmark}, batch ${one.batch}${one.in_marts ? "" : ", which the figures do not use"} · `, element("code", {}, shortId(one.episode_id))),
  ];
}

function verdict(one, turnLink) {
  const blamed = one.source_positions ?? [];
  return [
    one.source && element("p", {className: "blame"}, strong(`Source: ${one.source}, by the ${one.source_origin}. `), one.source_reason,
      blamed.length > 0 && [" It rests on ", between(blamed.map(turnLink), ", "), "."]),
    one.violations.map((broken) => element("p", {}, strong(`Broken rule: ${words(broken.rule)}. `), "At ", turnLink(broken.position), ` the agent ${broken.detail}. `,
      element("span", {className: "quiet"}, broken.clause))),
    one.faults.map(({fault, positions, evidence}) =>
      element("p", {}, strong(`The user's fault: ${words(fault)}. `), "At ", between(positions.map(turnLink), ", "), `: ${evidence}`)),
    one.forked_from && paragraph(`A fork of \`${shortId(one.forked_from)}\` from position ${one.forked_at}, so it is in no rate.`),
    (one.failed_checks ?? []).map((check) => element("p", {}, strong("Check that fails: "), breakable(check))),
    one.reward_trusted && paragraph("Not replayed: its verdict is the reward that its file gave."),
    one.outcome === "ungraded" && paragraph(`This chat has no ${one.task_id ? "reward" : "task"}, so it is in no success rate.`),
  ];
}

const valueOf = (text) => element("span", {className: "data"}, known(text) ? breakable(text) : "(none)");

function expectedAndActual(one, turnLink) {
  const expected = one.task.calls ?? [], names = new Set(expected.map(([name]) => name));
  const made = callsOf(one).filter(({name, isWrite}) => isWrite || names.has(name));
  const calls = (items) => (items.length ? element("ol", {}, items.map((item) => element("li", {}, item))) : "(none)");
  const call = (name, given) => element("span", {className: "data"}, strong(name), " ", breakable(given));
  return [
    one.evidence.length > 0 && table(["error", "expected", "actual"], one.evidence.map((row) => [
      cell(words(row.error_type), between([row.tool, row.argument, row.note, known(row.position) && turnLink(row.position)], " · ")),
      valueOf(row.expected), valueOf(row.actual)]), {stacked: true}),
    one.task.calls && disclosure("calls", `The task's ${counted(expected.length, "call")}, beside the ${whole(made.length)} made`,
      element("div", {className: "pair"},
        element("div", {}, element("h4", {}, "Expected"), calls(expected.map(([name, given]) => call(name, given))),
          one.task.outputs.length > 0 && element("p", {}, "Must say: ", valueOf(one.task.outputs.join(", ")))),
        element("div", {}, element("h4", {}, "Made: every write, and the expected reads"),
          calls(made.map(({position, name, given, note, byUser}) => [call(name, given), note, byUser ? " by the user, " : " ", turnLink(position)]))))),
    one.task_differs && paragraph("It is graded on the task that it embeds, which is not the pack's.", "quiet"),
  ];
}

const callsOf = (one) => one.calls.map(([position, name, given, isWrite, ran, refused, byUser]) =>
  ({position, name, given, isWrite, byUser, note: ran ? (refused ? " (refused)" : "") : " (not run)"}));

function changeOfState(one) {
  if (!one.differences.length) return one.state_match && paragraph("The database ended as expected.");
  return table(["field", "expected", "actual"], one.differences.map((row) => [row.field, valueOf(row.expected), valueOf(row.actual)]), {stacked: true});
}

function transcript(one) {
  const blamed = new Set(one.source_positions ?? []);
  const wrong = new Set([...one.evidence, ...one.violations].map((row) => row.position).concat(one.faults.flatMap((row) => row.positions)));
  const turn = (position, speaker, kind, content) => {
    const mark = blamed.has(position) ? "blamed" : wrong.has(position) ? "wrong" : "";
    const node = element("div", {className: `turn ${kind} ${mark}`, tabIndex: -1},
      element("span", {}, `${position} ${speaker}`, mark && element("small", {}, mark === "blamed" ? "▶ the blame rests here" : "▷ an error")),
      element("div", {dir: "auto"}, content));
    node.dataset.position = position;
    return {position, node};
  };
  const turns = [
    ...one.messages.map(([position, role, text]) => turn(position, SPEAKERS[role], role, role === "tool" ? breakable(text) : text)),
    ...callsOf(one).map((call) =>
      turn(call.position, call.byUser ? "user's call" : "call", call.isWrite ? "call write" : "call", [call.name, " ", breakable(call.given), call.note])),
  ];
  const omitted = Object.entries(one.omitted).map(([name, count]) => counted(count, `more ${PARTS[name]}`));
  return [
    turns.sort((a, b) => a.position - b.position).map(({node}) => node),
    omitted.length > 0 && missing(`Not shown: ${omitted.join(", ")}.`),
    element("p", {className: "quiet"}, `Ended by ${words(one.reason)}${one.detail ? `: ${one.detail}` : ""}. `,
      withCode(`\`simgap show ${shortId(one.episode_id)} --full\` prints all of it.`)),
  ];
}
