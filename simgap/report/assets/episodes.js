// Example episodes: the list, and each one's transcript, verdict and differences.
const ERROR_TYPES = ["argument_error", "missing_action", "extra_action", "output_error"];
const SPEAKERS = {user: "user", assistant: "agent", tool: "result"};

function exampleList(choice, filter = null) {
  const ours = data.examples.filter((one) => one.benchmark === choice.benchmark && one.agent === choice.agent
    && [null, choice.simulator].includes(one.simulator));
  const found = ours.filter(filter?.test ?? (() => true))
    .sort((a, b) => (a.simulator === null) - (b.simulator === null) || a.task_id.localeCompare(b.task_id, "en", {numeric: true}));
  const left = !data.examples.some((one) => one.simulator === null) && choice.rows("success").some((row) => row.simulator === null);
  return [
    filter ? element("p", {}, element("strong", {}, filter.name), ". ", link("Show all", () => showExamples(choice, null)))
      : paragraph("Picked to show each kind of outcome, so they do not show how common each is.", "quiet"),
    found.length ? found.map(episodeView) : missing("This file has no such example. Find one with `simgap sql`, and read it with `simgap show`."),
    left && paragraph("People's transcripts are left out, as this file may be shared. `simgap report --include-people` adds them.", "quiet"),
  ];
}

function showExamples(choice, filter) {
  const list = document.getElementById("example-list");
  list.replaceChildren(element("div", {}, exampleList(choice, filter)));
  if (filter) list.querySelector(".episode")?.setAttribute("open", "");
  list.closest("section").scrollIntoView();
  list.focus({preventScroll: true});
}

function episodeView(one) {
  const flags = ERROR_TYPES.filter((name) => one[name]).map(words);
  const verdict = one.success ? "success" : ["failure", ...flags, one.error_source && `source: ${one.error_source}`].filter(Boolean).join(", ");
  const view = element("details", {className: "episode"},
    element("summary", {}, `Task ${one.task_id} with ${one.simulator ?? "a person"}: ${verdict}`));
  view.addEventListener("toggle", () => view.append(element("div", {}, episodeBody(one))), {once: true});
  return view;
}

function episodeBody(one) {
  const marked = new Set([...(one.source_positions ?? []), ...one.evidence.map((error) => error.position)].filter(known));
  const turn = (position, speaker, kind, text) => element("div", {className: `turn ${kind}${marked.has(position) ? " marked" : ""}`},
    element("span", {}, `${marked.has(position) ? "▶ " : ""}${position} ${speaker}`), element("div", {}, text));
  const sides = (row) => [row.expected ?? "(none)", row.actual ?? "(none)"];
  return [
    one.instruction && element("p", {}, element("strong", {}, "Instruction. "), one.instruction),
    one.error_source && element("p", {}, element("strong", {}, `Source: ${one.error_source}, by the ${one.source_origin}. `), one.source_reason,
      marked.size > 0 && " The turns concerned are marked ▶."),
    one.evidence.length > 0 && table(["error", "expected", "actual"],
      one.evidence.map((row) => [[words(row.error_type), row.tool, row.argument].filter(Boolean).join(" · "), ...sides(row)])),
    one.differences.length > 0 && table(["final state", "expected", "actual"], one.differences.map((row) => [row.field, ...sides(row)])),
    one.messages.map(({position, role, content, length}) => [
      content && turn(position, SPEAKERS[role], role, content + (length > [...content].length ? "…" : "")),
      one.calls.filter((call) => call.position === position).map((call) =>
        turn(position, role === "user" ? "user's call" : "call", call.is_write ? "call write" : "call", `${call.name} ${call.arguments}${call.ran ? "" : " (not run)"}`)),
    ]),
    paragraph(`Ended by ${words(one.reason)}. \`simgap show ${one.episode_id} --full\` prints all of it.`, "quiet"),
  ];
}
