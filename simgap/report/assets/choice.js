// The benchmark, agent and simulator that the address asks for, or the nearest that the report has.
function choiceOf(view) {
  const notices = [];
  const pick = (name, options, usual, why) => {
    const chosen = options.includes(view[name]) ? view[name] : options.includes(usual) ? usual : options[0];
    if (view[name] && view[name] !== chosen) notices.push(`${why}, so this shows ${chosen ?? "people alone"}.`);
    return chosen;
  };
  const benchmarks = [...new Set(data.agents.map(([name]) => name))];
  const itsBenchmark = data.agents.find(([, name]) => name === view.agent)?.[0];
  const benchmark = pick("benchmark", benchmarks, itsBenchmark, `The report has nothing on ${view.benchmark}`);
  const agents = data.agents.filter(([name]) => name === benchmark).map(([, name]) => name);
  const agent = pick("agent", agents, null, `The report has no episodes of ${view.agent} on ${benchmark}`);

  const rows = (name) => tables[name].filter((row) => row.benchmark === benchmark && row.agent === agent);
  // Those about this agent or about all, in the words that `simgap.findings` chose.
  const ours = data.findings.filter((one) => [null, benchmark].includes(one.benchmark) && [null, agent].includes(one.agent));
  const lead = ours.find((one) => one.leads), simulators = distinct(rows("success"), "simulator").filter(known);
  const simulator = pick("simulator", simulators, lead?.simulator, `The report has no episodes of ${view.simulator} with ${agent}`);
  const findings = (...kinds) => ours.filter((one) => kinds.includes(one.kind));
  const isOurs = (one) => [null, simulator].includes(one.simulator);
  return {
    benchmark, agent, simulator, lead, notices, rows, findings, allFindings: ours,
    key: JSON.stringify([benchmark, agent, simulator, notices]),
    offered: {benchmark: benchmarks, agent: agents, simulator: simulators},
    isScored: rows("success").some((row) => row.episodes > 0),
    simulated: (name) => rows(name).filter((row) => row.simulator === simulator),
    both: (name) => rows(name).filter(isOurs),
    // Without those on any other simulator.
    chosen: (...kinds) => findings(...kinds).filter(isOurs),
  };
}

// The bar at the top. Returns the function that sets it, with the pickers that a page follows.
function chooser() {
  const labels = {benchmark: "Benchmark", agent: "Agent", simulator: "Simulator"}, bar = byId("choice");
  const pickers = Object.entries(labels).map(([name, label]) =>
    [name, picker(name, label, (value) => go({...(name === "benchmark" ? NO_FILTERS : {}), [name]: value, at: null}))]);
  fill(byId("pickers"), pickers.map(([, one]) => one.node));
  return (choice, followed) => {
    for (const [name, one] of pickers) {
      one.set(choice.offered[name].map((text) => [text, text]), choice[name] ?? "");
      one.node.hidden = !followed.includes(name) || !known(choice[name]);
    }
    fill(byId("notice"), choice.notices.join(" "));
    bar.hidden = !followed.length;
    document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
  };
}
