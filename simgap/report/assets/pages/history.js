// The simulator's batches, their flags, and doubts about the data.
function historyPage(choice) {
  const nights = choice.simulated("history").sort((a, b) => a.sequence - b.sequence);
  const x = {field: "x", type: "ordinal", axis: {title: null, labelAngle: -40, labelOverlap: true, labelLimit: 110, labelExpr: "batches[datum.value]"}};
  const chart = (title, name, figures) => figure({
    title, mart: "marts.history", write: percent,
    rows: nights.map((row, number) => ({label: row.batch, x: number, ...asUser(choice.simulator), to: behind({...ofUser(choice.simulator), batch: row.batch}), ...figures(row)})),
    spec: (rows) => {
      const spec = scatter(rows, x, name, percent, {...WHOLE, joined: true, height: 270});
      return {...spec, params: [...spec.params, {name: "batches", value: nights.map((row) => row.batch)}]};
    },
  });
  return [
    findingsBlock("What changed last?", choice.chosen("change"), choice),
    nights.length > 1 && side(
      chart("Success by batch", "success", (row) => estimate(row, "success_rate")),
      chart("Planned episodes that are scored", "coverage", (row) => ({value: row.coverage}))),
    findingsBlock("Flags, newest first", choice.chosen("shift", "low_coverage", "model_changed").reverse(), choice),
  ];
}

const checksPage = (choice) => [
  findingsBlock("Figures that cannot be relied on", choice.findings("unreliable"), choice, Infinity),
  findingsBlock("Warnings", choice.findings("warning"), choice, 20),
  findingsBlock("Notes", choice.findings("note"), choice, 20),
];
