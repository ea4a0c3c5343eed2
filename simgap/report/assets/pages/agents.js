// This agent against the others, and how the gap moves from one agent to the next.
function agentsPage(choice) {
  const pairs = choice.both("agent_pairs");
  const worse = (text, row, agent, other) => link(text, behind({agent, worse: other, outcome: "failure", ...ofUser(row.simulator)}));
  return [
    findingsBlock("Is this agent better than the others?", choice.chosen("agents", "ranking"), choice),
    side(
      figure({
        title: `Success of ${choice.agent}, minus each other agent's`, mart: "marts.agent_pairs", write: points,
        note: "Paired by task. An interval that crosses 0 is not distinguishable from noise.",
        rows: pairs.map((row) => ({label: row.other_agent, ...asUser(row.simulator), ...estimate(row, "difference"),
          to: behind({agents: [choice.agent, row.other_agent], ...ofUser(row.simulator)})})),
        spec: (rows) => intervals(rows, "difference, in points", points, {under: [rule({x: at(0)})]}),
      }),
      pairs.length > 0 && element("figure", {id: "broken"}, heading("Step through the tasks that differ"),
        table(["Against", "With", `${choice.agent} did`], pairs.map((row) => [breakable(row.other_agent), row.simulator ?? "people",
          [worse("worse", row, choice.agent, row.other_agent), " · ", worse("better", row, row.other_agent, choice.agent)]])),
        paragraph("Each failure opens beside the other agent's success. With few trials, some tasks differ by chance.", "quiet"))),
    capabilityFigures(choice),
  ];
}

function capabilityFigures(choice) {
  const {benchmark, simulator} = choice;
  const agents = tables.capability.filter((row) => row.benchmark === benchmark && row.simulator === simulator && known(row.capability));
  const title = agents[0]?.capability_source === "declared" ? "declared capability" : "success on other episodes";
  const x = {field: "x", type: "quantitative", scale: {zero: false, padding: 12}, axis: {tickCount: 5, title, grid: false}};
  const withGroups = agents.filter((row) => known(row.human_disparity)).sort((a, b) => b.human_ci_low - a.human_ci_low);
  const attribute = (withGroups.find((row) => known(row.simulated_disparity)) ?? withGroups[0])?.attribute;
  const said = (name) => textOf(choice.chosen("trend").filter((one) => one.attribute === name)) || "A trend needs 5 agents.";
  const point = (row, user) => ({label: row.agent, x: row.capability, to: behind({agents: row.agent, user})});
  return agents.filter(everyone).length > 1 && side(
    figure({
      title: `The size of ${simulator}'s gap, one point an agent`, mart: "marts.capability", write: percent, note: said("all"),
      rows: agents.filter(everyone).map((row) => ({...point(row, [PEOPLE, userKey(simulator)]), lane: 1, ...estimate(row, "calibration_gap", "gap_")})),
      spec: (rows) => scatter(rows, x, "gap", percent, {named: true}),
    }),
    attribute && figure({
      title: `Best minus worst group, by ${attribute}`, mart: "marts.capability", write: percent, note: said(attribute),
      rows: agents.filter((row) => row.attribute === attribute).flatMap((row) => [
        {...point(row, PEOPLE), ...asUser(null), ...estimate(row, "human_disparity", "human_")},
        {...point(row, null), who: `personas of ${simulator}`, lane: 1, ...estimate(row, "simulated_disparity", "simulated_")}]),
      spec: (rows) => scatter(rows, x, "disparity", percent, {named: true}),
    }));
}
