// The server, as a source for the list and the reader.
async function ask(path, asked, options) {
  const token = new URLSearchParams(location.search).get("token");
  const response = await fetch(`api/${path}?${new URLSearchParams({...asked, token})}`, options).catch(() => {
    throw new Error("The viewer does not answer. Start it again with `simgap view`, and open its new address.");
  });
  if (response.ok) return response.json();
  const cause = await response.text();
  throw new Error(`Not done: ${cause}`);
}

const readServed = (id) => ask("episode", {id});
const storeLabel = (label) => ask("label", {}, {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(label)});

async function listServed(view) {
  const found = await ask("episodes", view);
  describe(found.study);
  const count = found.total ? `${counted(found.total, "episode")}${found.total < found.study.episodes ? ` of ${whole(found.study.episodes)}` : ""}.` : "There is no such episode.";
  const advice = found.by_id ? " Found by its id, whatever the filters." : !found.total && " Remove a filter, or search for fewer words.";
  return {...found, fields: servedFields(found.options), notes: element("p", {}, strong(count), advice)};
}

function servedFields(options) {
  const users = [["people", "people"], ["simulators", "any simulator"], ...options.simulator.map(([name, text]) => [`simulator:${name}`, text])];
  const worded = (name) => options[name].map(([value, text]) => [value, words(text)]);
  return [
    field("benchmark", "Benchmark", options.benchmark.length > 1 ? options.benchmark : []),
    field("agent", "Agent", options.agent),
    field("user", "User", users),
    field("group", "Group", options.group.sort(([a], [b]) => naturally(a, b))),
    field("batch", "Batch", options.batch),
    field("task", "Task", options.task),
    field("outcome", "Outcome", options.outcome.map(([name]) => [name, OUTCOMES[name]])),
    field("error", "Error type", worded("error")),
    field("source", "Source", worded("source")),
    field("rule", "Broken rule", worded("rule")),
  ];
}

function describe({banner, built_at: built, episodes, simgap_version: version}) {
  Object.assign(byId("banner"), {textContent: banner, hidden: !banner});
  byId("about").textContent = `Every episode of the warehouse: ${whole(episodes)}, built ${built} UTC.`;
  byId("version").textContent = `Built by simgap ${version}.`;
}
