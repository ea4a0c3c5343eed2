// What goes wrong, whose fault it is, and which rules of the policy are broken.
function errorsSection(choice) {
  const types = choice.both("error_types"), sources = choice.both("error_sources"), broken = choice.both("violations");
  if (!types.length) return missing("This needs episodes that can be replayed. Add their pack with `simgap benchmark add`.");
  const point = (row, filter) => ({...asUser(row.simulator), to: behind({...ofUser(row.simulator), ...filter})});
  const unfailing = choice.both("success").filter((row) => row.episodes > 0 && row.successes === row.episodes);
  const none = unfailing.map((row) => `There were no failures with ${row.simulator ?? "people"}.`).join(" ");
  const isOpen = sources.some((row) => row.source === "undetermined" && row.share > 0);
  return [side(
    figure({
      title: "What goes wrong", mart: "marts.error_types", write: percent,
      note: "Each over its own tasks. Output errors count only tasks that require an output.",
      rows: inOrder(types, "error_type", ERROR_TYPES).map((row) => ({label: words(row.error_type), ...point(row, {error: row.error_type}), ...estimate(row, "rate")})),
      spec: (rows) => intervals(rows, "share of episodes", percent),
    }),
    sources.some((row) => known(row.share)) ? figure({
      title: "Whose fault it is", mart: "marts.error_sources", write: percent,
      note: nodes(none, isOpen && "While some are undetermined, the other shares are lower bounds. A judge or labels decide more.").join(" "),
      rows: inOrder(sources, "source", SOURCES).map((row) => ({label: row.source, ...point(row, {source: row.source}), ...estimate(row, "share")})),
      spec: (rows) => intervals(rows, "share of failures", percent, WHOLE),
    }) : missing(none || "No failure has a source.")),
    broken.length > 0 && element("figure", {key: "rules"}, element("h3", {}, "Rules of the policy that the agent breaks"),
      table(["rule", "with", "episodes", "passed all the same"], broken.map((row) => [
        cell(words(row.rule), row.clause), row.simulator ?? "people",
        cell(link(`${whole(row.episodes)} of ${whole(row.replayed)}`, point(row, {rule: row.rule}).to), range(row.ci_low, row.ci_high, percent)),
        row.in_successes ? link(whole(row.in_successes), point(row, {rule: row.rule, outcome: "success"}).to) : "0"])),
      caption("A rule finds only what a transcript shows, so these are lower bounds.", "marts.policy_violations")),
  ];
}
