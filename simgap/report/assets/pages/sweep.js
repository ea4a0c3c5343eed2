// A made-up model of agents and groups. It rests on no episode, so it follows no choice, and every label says so.
function sweepPage() {
  const means = tables.sweep.filter((row) => row.group_name === "all"), output = element("div", {}), reading = element("output", {});
  const both = (row, label) => [
    {label, who: "made-up people", lane: 2, x: row.theta, value: row.human_rate},
    {label, who: "made-up simulator", lane: 3, x: row.theta, value: row.simulated_rate}];
  const slider = element("input", {id: "theta", type: "range", min: 0, max: means.length - 1,
    oninput: () => go({theta: means[slider.valueAsNumber].theta}, {replace: true})});
  let now;

  function show(theta) {
    const row = means.find((one) => String(one.theta) === theta) ?? means[means.length >> 1];
    // Charts that left the page were let go, so they are drawn again.
    if (row === now && drawnViews.has(output.querySelector(".chart"))) return;
    now = row;
    slider.value = means.indexOf(now);
    reading.textContent = `In the made-up model at θ = ${now.theta.toFixed(2)}, the made-up simulator is off by ${plain(100 * now.calibration_gap)} points. ` +
      `Groups differ by ${plain(100 * now.human_disparity)} for made-up people, and ${plain(100 * now.simulated_disparity)} with the made-up simulator.`;
    const shared = {mart: "marts.capability_sweep", write: percent, synthetic: true};
    const x = {field: "x", type: "quantitative", axis: {title: "capability θ", tickCount: 5}};
    fill(output, side(
      figure({...shared, title: "Success at each θ", rows: means.flatMap((one) => both(one, `θ ${one.theta.toFixed(2)}`)),
        spec: (rows) => scatter(rows, x, "success", percent, {...WHOLE, joined: true, height: 240, under: [rule({x: at(now.theta)})]})}),
      figure({...shared, title: "Each made-up group at this θ",
        rows: tables.sweep.filter((one) => one.theta === now.theta && one !== now).flatMap((one) => both(one, one.group_name)),
        spec: (rows) => intervals(rows, "success", percent, WHOLE)})));
  }

  const note = "Synthetic: this is not about your agents, simulators or people. It is a made-up model, set by `[sweep]` in the study, and rests on none of your episodes.";
  return {show, node: element("div", {}, paragraph(note), element("label", {}, "A made-up agent's capability, θ", slider), element("p", {}, reading), output)};
}
