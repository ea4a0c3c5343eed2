// One episode: how it ended, its verdict, the calls expected and made, the change of state, and what it cost.
const PARTS = {messages: "message", calls: "call", evidence: "error", differences: "changed field", violations: "broken rule", faults: "fault"};
const LAYERS = {labels: "labels", judge: "the judge", rules: "the rules"};

const userOf = (one) => one.simulator ?? "a person";
const titleOf = (one) => (one.task_id === "" ? "Chat" : `Task ${one.task_id}`);
const outcomeTag = (one) => tag(OUTCOMES[one.outcome], one.outcome);
// `side` is "" for the episode that is open, and "b" for the one beside it.
const turnLink = (side, position, text = `turn ${position}`) => link(text, {turn: `${side}${position}`});

const nameOf = (one) => [
  element("h2", {className: one.task_id.length > 40 ? "long" : ""}, breakable(titleOf(one)), " ", outcomeTag(one), one.is_synthetic && [" ", tag("synthetic", "synthetic")]),
  element("p", {}, strong(one.agent), " with ", strong(userOf(one)), " ", element("code", {}, shortId(one.episode_id))),
];

// Always the same parts, so that two episodes line up side by side. Each is a name, a title and its contents.
const partsOfEpisode = (one, side) => [
  ["ending", null, ending(one)],
  ["verdict", null, verdict(one, side)],
  ["instruction", "The user's instruction", one.task.instruction && element("p", {dir: "auto"}, one.task.instruction)],
  ["actions", "Expected against actual calls", expectedAndActual(one, side)],
  ["state", "The change of state", changeOfState(one)],
  ["players", "Cost and settings", players(one)],
];

function ending(one) {
  const who = [...one.groups, ...one.tags].join("; ");
  return [
    element("p", {className: one.outcome === "error" ? "alarm" : ""}, strong(`Ended by: ${words(one.reason)}. `), one.detail),
    paragraph(nodes(`${one.benchmark}, batch ${one.batch}${one.in_marts ? "" : ", which the figures do not use"}`, who).join(" · "), "quiet"),
  ];
}

function verdict(one, side) {
  const turns = (positions) => between(positions.map((position) => turnLink(side, position)), ", ");
  return [
    one.reward_agrees === false && element("p", {className: "alarm"}, strong(`Its file recorded a reward of ${one.recorded_reward}, which replay contradicts. `), "The verdict here is replay's."),
    one.attributions.map(({layer, source: whose, reason, positions}) => element("p", {className: layer === one.source_origin ? "blame" : "overruled"},
      strong(`Whose fault, by ${LAYERS[layer]}: ${whose}. `), reason, positions?.length > 0 && [" It rests on ", turns(positions), "."])),
    one.violations.map((broken) => element("p", {}, strong(`Broken rule: ${words(broken.rule)}. `), "At ", turns([broken.position]), ` the agent ${broken.detail}. `,
      element("span", {className: "quiet"}, broken.clause))),
    one.faults.map(({fault, positions, evidence}) => element("p", {}, strong(`The user's fault: ${words(fault)}. `), "At ", turns(positions), `: ${evidence}`)),
    one.forked_from && element("p", {}, "A fork of ", link(shortId(one.forked_from), {...CLOSED, episode: one.episode_id, beside: one.forked_from}),
      ` from position ${one.forked_at}, so it is in no rate.`),
    (one.failed_checks ?? []).map((check) => element("p", {}, strong("Check that fails: "), breakable(check))),
    one.reward_trusted && paragraph("Not replayed: its verdict is the reward that its file gave."),
    one.outcome === "ungraded" && paragraph(`This chat has no ${one.task_id ? "reward" : "task"}, so it is in no success rate.`),
  ];
}

const valueOf = (text) => element("span", {className: "data"}, known(text) ? breakable(text) : "(none)");

function expectedAndActual(one, side) {
  const expected = one.task.calls ?? [], names = new Set(expected.map(([name]) => name));
  const made = callsOf(one).filter(({name, isWrite}) => isWrite || names.has(name));
  const calls = (items) => (items.length ? element("ol", {}, items.map((item) => element("li", {}, item))) : "(none)");
  const call = (name, given) => element("span", {className: "data"}, strong(name), " ", breakable(given));
  return [
    one.evidence.length > 0 && table(["error", "expected", "actual"], one.evidence.map((row) => [
      cell(words(row.error_type), between([row.tool, row.argument, row.note, known(row.position) && turnLink(side, row.position)], " · ")),
      valueOf(row.expected), valueOf(row.actual)]), {stacked: true}),
    one.task.calls && disclosure("calls", `The task's ${counted(expected.length, "call")}, beside the ${whole(made.length)} made`,
      element("div", {className: "pair"},
        element("div", {}, element("h4", {}, "Expected"), calls(expected.map(([name, given]) => call(name, given))),
          one.task.outputs.length > 0 && element("p", {}, "Must say: ", valueOf(one.task.outputs.join(", ")))),
        element("div", {}, element("h4", {}, "Made: every write, and the expected reads"),
          calls(made.map(({position, name, given, note, byUser}) => [call(name, given), note, byUser ? " by the user, " : " ", turnLink(side, position)]))))),
    one.task_differs && paragraph("It is graded on the task that it embeds, which is not the pack's.", "quiet"),
  ];
}

function changeOfState(one) {
  if (!one.differences.length) return one.state_match && paragraph("The database ended as expected.");
  return table(["field", "expected", "actual"], one.differences.map((row) => [row.field, valueOf(row.expected), valueOf(row.actual)]), {stacked: true});
}

function players(one) {
  const count = (value) => (known(value) ? whole(value) : "–"), settingsOf = (role) => one.players.find((row) => row.role === role)?.settings ?? one[`${role}_settings`];
  const settings = ["agent", "user"].filter((role) => ![undefined, null, "", "{}"].includes(settingsOf(role)));
  return [
    one.players.length > 0 && table(["side", "calls", "tokens in, out", "seconds", "cost"], one.players.map((row) => [
      cell(row.role, row.model), count(row.calls), `${count(row.input_tokens)}, ${count(row.output_tokens)}`, plain(row.seconds), dollars(row.cost)])),
    settings.length > 0 && disclosure("settings", "Settings", settings.map((role) => [element("h4", {}, `The ${role}'s`), element("pre", {}, indented(settingsOf(role)))])),
  ];
}

function leftOutOf(one) {
  const omitted = Object.entries(one.omitted).map(([name, count]) => counted(count, `more ${PARTS[name]}`));
  return omitted.length > 0 && missing(`Not shown: ${omitted.join(", ")}. \`simgap show ${shortId(one.episode_id)} --full\` prints all of it.`);
}
