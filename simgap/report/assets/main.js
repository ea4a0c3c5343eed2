// The choice of benchmark, agent and simulator.
const selects = Object.fromEntries(["benchmark", "agent", "simulator"].map((name) => [name, document.getElementById(name)]));
let wanted = {};

// Keeps what was chosen before, where it still exists.
function offer(name, options) {
  const chosen = options.includes(wanted[name]) ? wanted[name] : options[0];
  selects[name].replaceChildren(...options.map((text) => element("option", {value: text, selected: text === chosen}, text)));
  selects[name].disabled = options.length < 2;
  return chosen;
}

async function choose(change) {
  wanted = {...wanted, ...change};
  delete document.body.dataset.drawn;
  const benchmark = offer("benchmark", [...new Set(data.agents.map(([name]) => name))]);
  const agent = offer("agent", data.agents.filter(([name]) => name === benchmark).map(([, name]) => name));
  const rows = (name) => tables[name].filter((row) => row.benchmark === benchmark && row.agent === agent);
  const simulator = offer("simulator", distinct(rows("success"), "simulator").filter(known));
  const choice = {
    benchmark, agent, simulator, rows,
    simulated: (name) => rows(name).filter((row) => row.simulator === simulator),
    // The findings of these kinds that are about this agent or about all, in the words that `simgap.findings` chose.
    findings: (...kinds) => tables.findings.filter((one) => kinds.includes(one.kind) && [null, benchmark].includes(one.benchmark) && [null, agent].includes(one.agent)),
    both: (name) => rows(name).filter((row) => [null, simulator].includes(row.simulator)),
  };
  const container = document.getElementById("sections");
  // Held open while it is redrawn, so that the reader keeps their place.
  container.style.minHeight = `${container.offsetHeight}px`;
  container.replaceChildren(...SECTIONS.map(([id, title, fill]) => element("section", {id}, element("h2", {}, title), fill(choice))));
  await drawPending();
  container.style.minHeight = "";
  document.body.dataset.drawn = "true";
}

if (data.agents.length) {
  document.getElementById("choice").hidden = false;
  for (const [name, select] of Object.entries(selects)) select.onchange = () => choose({[name]: select.value});
  choose({});
}
