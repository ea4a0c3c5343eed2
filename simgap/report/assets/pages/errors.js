// What goes wrong, whose fault it is, which rules of the policy are broken, and where the user breaks its part.
function errorsPage(choice) {
  const [types, sources, broken] = ["error_types", "error_sources", "violations"].map(choice.both);
  const faults = choice.both("faults").filter((row, _, all) => known(choice.simulator) && row.fault !== "any" && all.some((one) => one.fault === row.fault && one.with_fault));
  const point = (row, filter) => ({...asUser(row.simulator), to: behind({...ofUser(row.simulator), ...filter})});
  const unfailing = choice.both("success").filter((row) => row.episodes > 0 && row.successes === row.episodes);
  const none = unfailing.map((row) => `There were no failures with ${row.simulator ?? "people"}.`).join(" ");
  const isOpen = sources.some((row) => row.source === "undetermined" && row.share > 0);
  return [
    findingsBlock("What causes the failures?", choice.chosen("failures").filter((one) => one.user_kind), choice),
    side(
      figure({
        title: "Whose fault it is", mart: "marts.error_sources", write: percent,
        note: nodes(none, isOpen && "While some are undetermined, the other shares are lower bounds. A judge or labels decide more.").join(" "),
        rows: sources.map((row) => ({label: row.source, ...point(row, {source: row.source}), ...estimate(row, "share")})),
        spec: (rows) => intervals(rows, "share of failures", percent, WHOLE),
      }),
      figure({
        title: "What goes wrong", mart: "marts.error_types", write: percent,
        note: "Each over its own tasks. Output errors count only tasks that require an output.",
        rows: types.filter((row) => ERROR_TYPES.includes(row.error_type))
          .map((row) => ({label: words(row.error_type), ...point(row, {error: row.error_type}), ...estimate(row, "rate")})),
        spec: (rows) => intervals(rows, "share of episodes", percent),
      })),
    broken.length > 0 && element("figure", {}, heading("Rules of the policy that the agent breaks"),
      table(["Rule", "With", "Episodes", "Passed all the same"], broken.map((row) => [
        cell(words(row.rule), row.clause), row.simulator ?? "people",
        cell(link(`${whole(row.episodes)} of ${whole(row.replayed)}`, point(row, {rule: row.rule}).to), range(row.ci_low, row.ci_high, percent)),
        row.in_successes ? link(whole(row.in_successes), point(row, {rule: row.rule, outcome: "success"}).to) : "0"])),
      caption("A rule finds only what a transcript shows, so these are lower bounds.", "marts.policy_violations")),
    side(
      findingsBlock("Does the simulator keep to its part?", choice.chosen("faults"), choice),
      figure({
        title: "How often the user breaks its part", mart: "marts.fault_rates", write: percent, note: "People are put to the same rules.",
        rows: faults.map((row) => ({label: words(row.fault), ...point(row, {fault: row.fault}), ...estimate(row, "rate")})),
        spec: (rows) => intervals(rows, "share of episodes", percent),
      })),
  ];
}
