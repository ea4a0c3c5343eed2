// One function a section. Each takes the reader's choice, and says what to do when it has no data.
const NO_PEOPLE = "This needs people and this simulator on the same tasks. Add transcripts with `simgap ingest FILE --human --agent NAME`, or gather some with `simgap collect`.";
const VERDICTS = {can_stand_in: "✓ yes", cannot_stand_in: "✗ no", undecided: "undecided"};
const CROSSED = " × ", BAND = "#dfe8ee";

const whoIs = (row) => (row.simulator === null ? PEOPLE : SIMULATOR);
const estimate = (row, name, prefix = "") => ({value: row[name], low: row[`${prefix}ci_low`], high: row[`${prefix}ci_high`]});
const everyone = (row) => row.attribute === "all";
const withSimulator = (choice, ...kinds) => choice.findings(...kinds).filter((one) => one.simulator === choice.simulator);
const inOrder = (rows, column, order) => order.flatMap((name) => rows.filter((row) => row[column] === name));

function scorecard(choice) {
  const of = (name, user, test = () => true) => choice.rows(name).find((row) => row.simulator === user && test(row)) ?? {};
  const users = choice.rows("success"), compared = choice.rows("calibration").filter(everyone);
  const lines = users.map((row) => {
    const [fit, usi, ufs] = [of("calibration", row.simulator, everyone), of("usi", row.simulator), of("fidelity", row.simulator)];
    return [
      cell(row.simulator === null ? "people" : link(row.simulator, () => choose({simulator: row.simulator})), `${row.episodes.toLocaleString("en")} episodes, ${row.tasks} tasks${row.errors ? `; errors: ${row.errors}` : ""}`),
      cell(VERDICTS[fit.benchmark_verdict] ?? "–", fit.verdict && `tasks like these: ${VERDICTS[fit.verdict]}`),
      cell(percent(row.success_rate) + (row.reward_trusted ? " (not replayed)" : ""), range(row.ci_low, row.ci_high, percent)),
      cell(percent(fit.ece), known(fit.ece) && `floor ${percent(fit.ece_floor)}, p ${fit.p_value.toFixed(3)}`),
      cell(plain(usi.usi) + (usi.terms === 5 ? "*" : ""), range(usi.ci_low, usi.ci_high, plain)),
      cell(percent(ufs.ufs), range(ufs.ci_low, ufs.ci_high, percent)),
      dollars(of("cost", row.simulator).cost),
    ];
  });
  const margin = compared.find((row) => row.margin)?.margin ?? 0;
  const band = {data: {values: [{}]}, mark: {type: "rect", color: BAND}, encoding: {x: at(-margin), x2: {datum: margin}}};
  return [
    choice.findings("unreliable").map((one) => element("p", {}, element("strong", {}, one.text))),
    table(["user", "stands in on this benchmark?", "success", "ECE", "USI", "UFS", "cost an episode"], lines, users.findIndex((row) => row.simulator === choice.simulator)),
    choice.findings("success").flatMap((one) => one.caveats).map((caveat) => paragraph(caveat)),
    paragraph("ECE is how far off it is by task difficulty; a perfect simulator would score the floor. USI (0–100) is likeness to people, whose own row compares them with each other" +
      (choice.rows("usi").some((row) => row.terms === 5) ? "; * is without a survey" : "") + ". Both need people's transcripts. UFS is the share of episodes that keep to the instruction, and needs a `[judge]`. " +
      "Each success rate is over that user's own tasks. From `marts.success`, `calibration`, `usi`, `fidelity` and `cost`.", "quiet"),
    compared.length ? figure({
      title: "Success with each simulator, minus success with people", mart: "marts.calibration", write: points,
      note: "Over this benchmark's tasks. To stand in for people, the gap must be inside the shaded margin with 95% confidence, which a little less than the whole interval shows.",
      rows: compared.map((row) => ({label: row.simulator, who: SIMULATOR,
        ...(known(row.benchmark_gap) ? estimate(row, "benchmark_gap", "benchmark_gap_") : estimate(row, "signed_gap", "gap_"))})),
      spec: (rows) => intervals(rows, "gap", points, {under: [band, rule({x: at(0)})]}),
    }) : users.length > 1 && figure({
      title: "Success with each user", mart: "marts.success", write: percent,
      rows: users.map((row) => ({label: row.simulator ?? "people", who: whoIs(row), ...estimate(row, "success_rate")})),
      spec: (rows) => intervals(rows, "success", percent, WHOLE),
    }),
  ];
}

function calibration(choice) {
  const levels = choice.simulated("levels"), tasks = choice.simulated("difficulty");
  const examples = (row) => showExamples(choice, row && {name: `Tasks at ${row.label}`, test: (one) => one.level === row.level});
  const label = (row) => `level ${(100 * row.level).toFixed(0)}%`;
  if (!levels.length) {
    return [missing(NO_PEOPLE), tasks.length > 0 && figure({
      title: "Tasks by success with this simulator", mart: "marts.difficulty", write: String, examples,
      rows: tasks.map((row) => ({label: label(row), level: row.level, value: row.tasks})),
      spec: (rows) => ({height: 28 * rows.length, mark: {type: "bar", color: COLOURS[1], cursor: "pointer"},
        encoding: {y: {field: "label", sort: null, title: null}, x: axis("value", "tasks", plain), tooltip: TOOLTIP}}),
    })];
  }
  const x = axis("x", "success with the simulator", percent, {scale: {domain: [0, 1], padding: 8, nice: false}});
  const expected = {x, y: {field: "expected_low", type: "quantitative"}, y2: {field: "expected_high"}};
  return figure({
    title: "People's success on the tasks at each level of difficulty", mart: "marts.calibration_levels", write: percent, examples,
    note: "With a perfect simulator, 95% of points would fall in the shaded band. It strays from the diagonal because a few trials exaggerate how easy or hard a task is. " +
      (withSimulator(choice, "difficulty")[0]?.text ?? ""),
    rows: levels.map((row) => ({label: label(row), who: PEOPLE, level: row.level, x: row.simulated_rate,
      expected_low: row.expected_low, expected_high: row.expected_high, ...estimate(row, "human_rate")})),
    spec: (rows) => ({...scatter(rows, x, "success with people", percent, {...WHOLE, bare: true, under: [
      {mark: rows.length > 1 ? {type: "area", color: BAND} : {type: "rule", color: BAND, strokeWidth: 24}, encoding: expected},
      rule({x: at(0), y: at(0), x2: {datum: 1}, y2: {datum: 1}}),
    ]}), height: 320}),
  });
}

function groups(choice) {
  const all = choice.rows("disparities"), single = (row) => !everyone(row) && !row.attribute.includes(CROSSED);
  if (!all.length) return missing("This needs people's transcripts and a participant table, with 5 people in a group: `simgap ingest FILE --human --participants TABLE`.");
  const label = (row) => `${row.attribute}: ${row.group_name}`;
  const fits = choice.simulated("calibration").filter(single);
  const crossings = distinct(all.filter((row) => row.attribute.includes(CROSSED)), "attribute").map((attribute) => {
    const rows = all.filter((row) => row.attribute === attribute).map((row) => {
      const [who, ...rest] = row.group_name.split(CROSSED);
      return {label: rest.join(CROSSED), who, ...estimate(row, "success_rate")};
    });
    return figure({
      title: `People's success by ${attribute}`, mart: "marts.disparities", write: percent, rows: rows.sort((a, b) => a.label.localeCompare(b.label)),
      note: choice.findings("interaction").find((one) => one.attribute === attribute)?.text,
      spec: (shown) => intervals(shown, "success", percent, WHOLE),
    });
  });
  return side(
    figure({
      title: "People's success by group", mart: "marts.disparities", write: percent,
      note: "Intervals allow for the choice of tasks, so two may overlap although the groups differ on the same tasks. Groups under 5 people are not shown.",
      rows: all.filter(single).map((row) => ({label: label(row), who: PEOPLE, ...estimate(row, "success_rate")})),
      spec: (rows) => intervals(rows, "success", percent, WHOLE),
    }),
    fits.length ? figure({
      title: "The simulator's ECE by group", mart: "marts.calibration", write: percent,
      note: "The black mark is the noise floor. An interval that reaches 0 is not distinguishable from noise.",
      rows: fits.map((row) => ({label: label(row), who: SIMULATOR, beside: row.ece_floor, ...estimate(row, "ece", "ece_")})),
      spec: (rows) => intervals(rows, "ECE", percent),
    }) : missing('ECE by group needs this simulator on the tasks that people did: set `tasks = "human"`, then `simgap run`.'),
    crossings);
}

function otherAgents(choice) {
  const pairs = choice.both("agent_pairs");
  if (!pairs.length) return missing("This needs a second agent with the same user on the same tasks. Add one to study.toml, then `simgap compare A B --run`.");
  return figure({
    title: `Success of ${choice.agent}, minus each other agent's`, mart: "marts.agent_pairs", write: points,
    note: "Paired by task. An interval that crosses 0 is not distinguishable from noise. To list the tasks that were fixed or broken, run simgap compare.",
    rows: pairs.map((row) => ({label: row.other_agent, who: whoIs(row), ...estimate(row, "difference")})),
    spec: (rows) => intervals(rows, "difference", points, {under: [rule({x: at(0)})]}),
  });
}

function errors(choice) {
  const types = choice.both("error_types"), sources = choice.both("error_sources");
  if (!types.length) return missing("This needs episodes that can be replayed. Add their pack with `simgap benchmark add`.");
  const by = (test) => (row) => showExamples(choice, row
    ? {name: `${row.who}: ${row.label}`, test: (one) => whoIs(one) === row.who && test(one, row.name)}
    : {name: "Failures", test: (one) => !one.success});
  const open = sources.some((row) => row.source === "undetermined" && row.share > 0);
  const broken = choice.both("violations");
  return [side(
    figure({
      title: "What goes wrong", mart: "marts.error_types", write: percent, examples: by((one, name) => one[name]),
      note: "Each over its own tasks. Output errors count only tasks that require an output. Click a point for examples.",
      rows: inOrder(types, "error_type", ERROR_TYPES).map((row) => ({label: words(row.error_type), name: row.error_type, who: whoIs(row), ...estimate(row, "rate")})),
      spec: (rows) => intervals(rows, "share of episodes", percent, {clickable: true}),
    }),
    figure({
      title: "Whose fault it is", mart: "marts.error_sources", write: percent, examples: by((one, name) => one.error_source === name),
      note: open && "While some are undetermined, the other shares are lower bounds. A judge or labels decide more.",
      rows: inOrder(sources, "source", ["agent", "user", "both", "other", "undetermined"]).map((row) => ({label: row.source, name: row.source, who: whoIs(row), ...estimate(row, "share")})),
      spec: (rows) => intervals(rows, "share of failures", percent, {...WHOLE, clickable: true}),
    })),
    broken.length > 0 && element("figure", {}, element("h3", {}, "Rules of the policy that the agent breaks"),
      table(["rule", "with", "episodes", "passed all the same"], broken.map((row) => [
        cell(words(row.rule), row.clause), row.simulator ?? "people",
        cell(`${row.episodes} of ${row.replayed}`, range(row.ci_low, row.ci_high, percent)), String(row.in_successes)])),
      element("figcaption", {}, "A rule finds only what a transcript shows, so these are lower bounds. From ", element("code", {}, "marts.policy_violations"), ".")),
  ];
}

function listsNote(version) {
  if (version.startsWith("odyssim-unverified")) return `The patterns (${version}) are from a file that differs from the one that USI's authors published.`;
  if (version.startsWith("odyssim-")) return `The patterns are those of USI's authors (${version}). They pool both domains, as marts.usi_pooled does.`;
  return `The word lists (${version}) are not those of USI's authors, so these are not the leaderboard's scores.`;
}

function style(choice) {
  const measures = choice.both("style"), scores = choice.both("usi"), changes = choice.simulated("interventions");
  if (!measures.length) return missing("This needs scored episodes in which the user says something.");
  const chart = (title, labels, write, unit, options) => figure({
    title, mart: "marts.style", write, examples: () => showExamples(choice, null),
    rows: inOrder(measures, "measure", Object.keys(labels)).map((row) => ({label: labels[row.measure], who: whoIs(row), ...estimate(row, "value")})),
    spec: (rows) => intervals(rows, unit, write, options),
  });
  const dimensions = {d1: "D1 style", d2: "D2 information", d3: "D3 clarification", d4: "D4 reaction", eval: "survey"};
  const isRate = (row) => /success|ece|questions|politeness/.test(row.measure);
  return side(
    chart("How they write", {user_politeness: "user is polite", user_questions: "user asks", agent_politeness: "agent is polite", agent_questions: "agent asks"}, percent, "share of turns", WHOLE),
    chart("How much", {turns: "user's turns", tool_calls: "tool calls", user_words: "user's words a turn", agent_words: "agent's words a turn"}, plain, "mean in a conversation"),
    scores.some((row) => row.simulator !== null) ? figure({
      title: "Likeness to people, by dimension of USI", mart: "marts.usi", write: plain,
      note: `People are scored against other people. ${listsNote(scores[0].word_lists)}`,
      rows: Object.entries(dimensions).flatMap(([name, label]) => scores.map((row) => ({label, who: whoIs(row), ...estimate(row, name, `${name}_`)}))),
      spec: (rows) => intervals(rows, "overlap", plain, {scale: {domain: [0, 100]}}),
    }) : missing(NO_PEOPLE.replace("This needs", "The User-Sim Index needs")),
    changes.length > 0 && element("figure", {}, element("h3", {}, `Change from its baseline, ${changes[0].baseline}`),
      table(["measure", "change", "95% interval"], changes.map((row) => {
        const write = isRate(row) ? points : plain;
        return [words(row.measure), write(row.change), range(row.ci_low, row.ci_high, write)];
      })), element("figcaption", {}, "Rates are in points. From ", element("code", {}, "marts.interventions"), ".")));
}

function capability(choice) {
  const ours = (row) => row.benchmark === choice.benchmark && row.simulator === choice.simulator;
  const agents = tables.capability.filter((row) => ours(row) && known(row.capability));
  const title = agents[0]?.capability_source === "declared" ? "declared capability" : "success on other episodes";
  const x = {field: "x", type: "quantitative", scale: {zero: false, padding: 12}, axis: {tickCount: 5, title}};
  const withGroups = agents.filter((row) => known(row.human_disparity)).sort((a, b) => b.human_ci_low - a.human_ci_low);
  const attribute = (withGroups.find((row) => known(row.simulated_disparity)) ?? withGroups[0])?.attribute;
  const said = (name) => withSimulator(choice, "trend").filter((one) => one.attribute === name).map((one) => one.text).join(" ") || "A trend needs 5 agents.";
  const disparities = agents.filter((row) => row.attribute === attribute).flatMap((row) => [
    {label: row.agent, who: PEOPLE, x: row.capability, ...estimate(row, "human_disparity", "human_")},
    {label: row.agent, who: SIMULATOR, x: row.capability, ...estimate(row, "simulated_disparity", "simulated_")}]);
  return [
    agents.filter(everyone).length > 1 ? side(
      figure({
        title: "The size of the gap, one point an agent", mart: "marts.capability", write: percent, note: said("all"),
        rows: agents.filter(everyone).map((row) => ({label: row.agent, who: SIMULATOR, x: row.capability, ...estimate(row, "calibration_gap", "gap_")})),
        spec: (rows) => scatter(rows, x, "gap", percent),
      }),
      attribute && figure({
        title: `Best minus worst group, by ${attribute}`, mart: "marts.capability", write: percent, note: said(attribute), rows: disparities,
        spec: (rows) => scatter(rows, x, "disparity", percent),
      })) : missing("A trend needs several agents, each with people and with a simulator that has no persona. Ingest or run more agents."),
    withSimulator(choice, "ranking").map((one) => paragraph(`${one.text} From \`marts.rankings\`.`)),
  ];
}

function sweep() {
  const means = tables.sweep.filter((row) => row.group_name === "all");
  const output = element("div", {}), reading = element("output", {});
  const both = (row, label) => [{label, who: PEOPLE, x: row.theta, value: row.human_rate}, {label, who: SIMULATOR, x: row.theta, value: row.simulated_rate}];
  const show = (step) => {
    const now = means[step], x = {field: "x", type: "quantitative", axis: {title: "capability θ", tickCount: 5}};
    reading.textContent = `θ = ${now.theta.toFixed(2)}: the gap is ${plain(100 * now.calibration_gap)} points. ` +
      `Groups differ by ${plain(100 * now.human_disparity)} for people, and ${plain(100 * now.simulated_disparity)} for simulated users.`;
    const shared = {mart: "marts.capability_sweep", write: percent, synthetic: true};
    output.style.minHeight = `${output.offsetHeight}px`;
    output.replaceChildren(side(
      figure({...shared, title: "Success at each θ", rows: means.flatMap((row) => both(row, `θ ${row.theta.toFixed(2)}`)),
        spec: (rows) => ({...scatter(rows, x, "success", percent, {...WHOLE, joined: true, under: [rule({x: at(now.theta)})]}), height: 200})}),
      figure({...shared, title: "Each group at this θ",
        rows: tables.sweep.filter((row) => row.theta === now.theta && row !== now).flatMap((row) => both(row, row.group_name)),
        spec: (rows) => intervals(rows, "success", percent, WHOLE)})));
  };
  const start = means.length >> 1;
  const slider = element("input", {id: "theta", type: "range", min: 0, max: means.length - 1, value: start, oninput: () => {
    show(slider.valueAsNumber);
    drawPending();
  }});
  show(start);
  return [paragraph("Synthetic: a made-up model of made-up groups, set by `[sweep]` in the study. It rests on none of your episodes.", "quiet"),
    element("label", {}, "Capability θ", slider), element("p", {}, reading), output];
}

function history(choice) {
  const nights = choice.simulated("history").sort((a, b) => a.sequence - b.sequence);
  const x = {field: "x", type: "ordinal", axis: {title: null, labelAngle: -40, labelOverlap: true, labelExpr: "batches[datum.value]"}};
  const flags = withSimulator(choice, "shift", "low_coverage", "model_changed").slice(-10);
  const doubts = [...choice.findings("warning"), ...choice.findings("note")];
  const chart = (title, name, figures) => figure({
    title, mart: "marts.history", write: percent,
    rows: nights.map((row, number) => ({label: row.batch, x: number, who: SIMULATOR, ...figures(row)})),
    spec: (rows) => {
      const spec = scatter(rows, x, name, percent, {...WHOLE, joined: true});
      return {...spec, height: 200, params: [...spec.params, {name: "batches", value: nights.map((row) => row.batch)}]};
    },
  });
  const only = nights.length === 1 && `There is one batch, ${nights[0].batch}${known(nights[0].coverage) ? `, with ${percent(nights[0].coverage)} of its planned episodes scored` : ""}. `;
  return [
    nights.length > 1 ? side(
      chart("Success by batch", "success", (row) => estimate(row, "success_rate")),
      nights.some((row) => known(row.coverage)) && chart("Planned episodes that are scored", "coverage", (row) => ({value: row.coverage})),
    ) : missing(`${only || ""}\`simgap schedule\` adds a batch each night.`),
    flags.map((one) => element("p", {}, element("strong", {}, "Flag: "), one.text)),
    element("figure", {}, element("h3", {}, "Doubts about the data"),
      doubts.length ? element("ul", {}, doubts.map((one) => element("li", {}, one.kind === "warning" && element("strong", {}, "Warning: "), withCode(one.text)))) : paragraph("None."),
      paragraph("From `marts.data_quality`.", "quiet")),
  ];
}

const SECTIONS = [
  ["scorecard", "Scorecard", scorecard],
  ["calibration", "Is it right about which tasks are hard?", calibration],
  ["groups", "For whom", groups],
  ["agents", "Is it better than the other agents?", otherAgents],
  ["errors", "Errors", errors],
  ["style", "Does it write like people?", style],
  ["capability", "Does the gap depend on the agent?", capability],
  ["sweep", "What if the agent were better?", sweep],
  ["history", "History and data quality", history],
  ["examples", "Example episodes", (choice) => element("div", {id: "example-list", tabIndex: -1}, exampleList(choice))],
];
