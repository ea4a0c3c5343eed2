// This agent against the others, and how the gap moves from one agent to the next.
function agentsSection(choice) {
  const pairs = choice.both("agent_pairs");
  if (!pairs.length) return missing("This needs a second agent with the same user on the same tasks. Add one to study.toml, then `simgap compare A B --run`.");
  return [choice.findings("agents").map((one) => findingView(one)), figure({
    title: `Success of ${choice.agent}, minus each other agent's`, key: "other agents", mart: "marts.agent_pairs", write: points,
    note: "Paired by task. An interval that crosses 0 is not distinguishable from noise. A point leads to the other agent's episodes. To list the tasks that were fixed or broken, run `simgap compare`.",
    rows: pairs.map((row) => ({label: row.other_agent, ...asUser(row.simulator), to: behind({agent: row.other_agent, ...ofUser(row.simulator)}), ...estimate(row, "difference")})),
    spec: (rows) => intervals(rows, "difference, in points", points, {under: [rule({x: at(0)})]}),
  })];
}

function capabilitySection(choice) {
  const {benchmark, simulator} = choice;
  const agents = tables.capability.filter((row) => row.benchmark === benchmark && row.simulator === simulator && known(row.capability));
  const title = agents[0]?.capability_source === "declared" ? "declared capability" : "success on other episodes";
  const x = {field: "x", type: "quantitative", scale: {zero: false, padding: 12}, axis: {tickCount: 5, title, grid: false}};
  const withGroups = agents.filter((row) => known(row.human_disparity)).sort((a, b) => b.human_ci_low - a.human_ci_low);
  const attribute = (withGroups.find((row) => known(row.simulated_disparity)) ?? withGroups[0])?.attribute;
  const said = (name) => textOf(choice.withSimulator("trend").filter((one) => one.attribute === name)) || "A trend needs 5 agents.";
  const point = (row, user) => ({label: row.agent, x: row.capability, to: behind({agent: row.agent, simulator, user})});
  return [
    agents.filter(everyone).length > 1 ? side(
      figure({
        title: `The size of ${simulator}'s gap, one point an agent`, key: "gap by agent", mart: "marts.capability", write: percent, note: said("all"),
        rows: agents.filter(everyone).map((row) => ({...point(row, null), lane: 1, ...estimate(row, "calibration_gap", "gap_")})),
        spec: (rows) => scatter(rows, x, "gap", percent, {named: true}),
      }),
      attribute && figure({
        title: `Best minus worst group, by ${attribute}`, key: "disparity by agent", mart: "marts.capability", write: percent, note: said(attribute),
        rows: agents.filter((row) => row.attribute === attribute).flatMap((row) => [
          {...point(row, "people"), ...asUser(null), ...estimate(row, "human_disparity", "human_")},
          {...point(row, "all"), who: `personas of ${simulator}`, lane: 1, ...estimate(row, "simulated_disparity", "simulated_")}]),
        spec: (rows) => scatter(rows, x, "disparity", percent, {named: true}),
      })) : missing("A trend needs several agents, each with people and with a simulator that has no persona. Ingest or run more agents."),
    choice.withSimulator("ranking").map((one) => findingView(one)),
  ];
}
