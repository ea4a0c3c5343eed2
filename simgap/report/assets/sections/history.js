// The simulator's batches, their flags, and doubts about the data.
function historySection(choice) {
  const nights = choice.simulated("history").sort((a, b) => a.sequence - b.sequence);
  const x = {field: "x", type: "ordinal", axis: {title: null, labelAngle: -40, labelOverlap: true, labelLimit: 110, labelExpr: "batches[datum.value]"}};
  const doubts = [...choice.findings("warning"), ...choice.findings("note")];
  const chart = (title, name, figures) => figure({
    title, mart: "marts.history", write: percent,
    rows: nights.map((row, number) => ({label: row.batch, x: number, ...asUser(choice.simulator), to: behind({user: "simulator", batch: row.batch}), ...figures(row)})),
    spec: (rows) => {
      const spec = scatter(rows, x, name, percent, {...WHOLE, joined: true, height: 270});
      return {...spec, params: [...spec.params, {name: "batches", value: nights.map((row) => row.batch)}]};
    },
  });
  const only = nights.length === 1 && `There is one batch, ${nights[0].batch}${known(nights[0].coverage) ? `, with ${percent(nights[0].coverage)} of its planned episodes scored` : ""}. `;
  return [
    choice.isScored && (nights.length > 1 ? side(
      chart("Success by batch", "success", (row) => estimate(row, "success_rate")),
      nights.some((row) => known(row.coverage)) && chart("Planned episodes that are scored", "coverage", (row) => ({value: row.coverage})),
    ) : missing(`${only || ""}\`simgap schedule\` adds a batch each night.`)),
    choice.withSimulator("shift", "low_coverage", "model_changed").slice(-10).map((one) => findingView(one, {before: "Flag: "})),
    element("figure", {key: "doubts"}, element("h3", {}, "Doubts about the data"),
      doubts.length ? doubts.map((one) => findingView(one, {before: one.kind === "warning" && "Warning: "})) : paragraph("None."),
      caption("", "marts.data_quality")),
  ];
}
