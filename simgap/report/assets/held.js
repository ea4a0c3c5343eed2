// The episodes that the file holds, as a source for the list and the reader. `simgap/report/view/search.py` does the same for all.
const leftOut = asRows(data.left_out);
const VIEW_HAS_ALL = "`simgap view` has them all.";

const MATCHES = {
  group: (one, name) => one.groups.includes(name),
  batch: (one, name) => one.batch === name,
  task: (one, id) => one.task_id === id,
  level: (one, level, choice) => levelsOf(choice).find((row) => String(row.level) === level)?.tasks.includes(one.task_id),
  outcome: (one, name) => one.outcome === name,
  error: (one, name) => one.errors.includes(name),
  source: (one, name) => one.source === name,
  rule: (one, name) => one.rules.includes(name),
};
const isUncounted = (one, filter) => one.uncounted?.includes(filter === "level" ? "task" : filter);

// Also for a count of episodes that are left out, which may fit a filter that it was not counted by.
function fits(one, view, choice) {
  const users = {people: [null], simulator: [choice.simulator], all: [one.simulator]};
  return (Object.hasOwn(users, view.user) ? users[view.user] : [null, choice.simulator]).includes(one.simulator) && (view.batch || one.in_marts)
    && Object.entries(MATCHES).every(([name, test]) => !view[name] || isUncounted(one, name) || test(one, view[name], choice));
}

function withId(text) {
  const start = /^(?:ep-)?([0-9a-f]{6,})$/.exec(text.toLowerCase())?.[1];
  return start ? data.episodes.filter((one) => one.episode_id.startsWith(start)) : [];
}

function listHeld(asked) {
  const choice = choiceOf(asked), query = (asked.q ?? "").trim(), named = withId(query);
  const isOurs = (one) => one.benchmark === choice.benchmark && one.agent === choice.agent;
  const [held, others] = [data.episodes, leftOut].map((all) => all.filter(isOurs));
  const task = query.replace(/^task\s+/i, ""), isTask = task !== "" && [...held, ...others].some((one) => one.task_id === task);
  const view = isTask ? {...asked, task} : asked;
  const terms = named.length || isTask ? [] : [...query.matchAll(/"([^"]+)"|([^\s"]+)/g)].map((match) => match[1] ?? match[2]);
  const patterns = terms.map((term) => patternOf([term]));
  const found = named.length ? named : held.filter((one) => fits(one, view, choice) && patterns.every((pattern) => saying(one, pattern)));
  found.sort((a, b) => naturally(a.task_id, b.task_id) || known(a.simulator) - known(b.simulator) || naturally(a.simulator ?? "", b.simulator ?? ""));
  const page = Math.max(1, Math.min(parseInt(view.page, 10) || 1, Math.ceil(found.length / PAGE)));
  return {
    rows: found.slice((page - 1) * PAGE, page * PAGE).map((one) => ({...one, excerpt: excerptOf(one, patterns[0])})),
    total: found.length, page, words: terms, fields: fieldsOf([...held, ...others], choice),
    notes: named.length ? paragraph("Found by its id, whatever the filters.") : notesOn(found.length, others.filter((one) => fits(one, view, choice)), view, choice, terms.length > 0),
  };
}

const saying = (one, pattern) => one.messages.find(([, role, text]) => role !== "tool" && pattern.test(text))?.[2];

function excerptOf(one, pattern) {
  const text = (pattern ? saying(one, pattern) : one.messages.find(([, role]) => role === "user")?.[2]) ?? "";
  const start = pattern ? Math.max(0, text.search(pattern) - 50) : 0;
  return `${start ? "…" : ""}${text.slice(start, start + 160)}${text.length > start + 160 ? "…" : ""}`;
}

function notesOn(total, others, view, choice, isSearch) {
  const count = (cells) => {
    const isBound = cells.some((one) => FILTERS.some((name) => view[name] && isUncounted(one, name)));
    return `${isBound ? "Up to " : ""}${whole(cells.reduce((sum, one) => sum + one.episodes, 0))}`;
  };
  const [theirs, cut] = [others.filter((one) => one.withheld), others.filter((one) => !one.withheld)], unsearched = isSearch ? " and not searched" : "";
  const whose = theirs.every((one) => one.simulator === null) ? "with people" : "with people, or simulated on the goals of their chats,";
  return [
    element("p", {}, strong(total ? `${counted(total, "episode")} in this file.` : others.length ? "None is in this file." : "There is no such episode."),
      total > 0 && !others.length && " None is left out."),
    !view.user && choice.offered.simulator.length > 1 && element("p", {},
      `This list is of ${choice.agent}, and leaves out every simulator but ${choice.simulator}. `, link("List every user's", {user: "all", page: null})),
    cut.length > 0 && paragraph(`${count(cut)} more left out for lack of room${unsearched}, so these do not show how common anything is. ${VIEW_HAS_ALL}`),
    theirs.length > 0 && element("p", {}, withCode(`${count(theirs)} ${whose} left out${unsearched}, as this file may be shared. \`simgap report --include-people\` adds them, and ${VIEW_HAS_ALL} `),
      view.user === "people" && !view.group && data.episodes.some((one) => one.simulator === choice.simulator) && link("Show the simulator's instead", {user: "simulator", page: null})),
  ];
}

function fieldsOf(all, choice) {
  const present = (column) => [...new Set(all.flatMap((one) => one[column] ?? []))].filter((value) => value !== "").sort(naturally);
  const same = (values) => values.map((value) => [value, value]), isReplayed = choice.rows("error_types").length > 0;
  const users = [all.some((one) => one.simulator === null) && ["people", "people"], known(choice.simulator) && ["simulator", choice.simulator]].filter(Boolean);
  return [
    field("user", "User", [...users, ["all", "every user"]], users.map(([, name]) => name).join(" and ")),
    field("group", "Group", same([...new Set([...present("groups"), ...choice.rows("disparities").filter((row) => !everyone(row)).map(groupOf)])])),
    field("outcome", "Outcome", present("outcome").map((name) => [name, OUTCOMES[name]])),
    field("error", "Error type", isReplayed ? inWords(ERROR_TYPES) : []),
    field("source", "Source", isReplayed ? inWords(SOURCES) : []),
    field("rule", "Broken rule", inWords(present("rules"))),
    field("task", "Task", same(present("task_id"))),
    field("level", "Difficulty", levelsOf(choice).map((row) => [String(row.level), `${row.simulator} ${levelName(row)}`])),
    field("batch", "Batch", same(present("batch")), "as in the figures"),
  ];
}

function readHeld(id) {
  const [one] = withId(id);
  if (!one) throw new Error(`This file does not hold episode ${shortId(id)}. \`simgap view\` opens any by its id.`);
  const isRelated = (other) => other !== one && other.benchmark === one.benchmark && other.played_task === one.played_task && (other.agent === one.agent || other.simulator === one.simulator);
  return {...one, task: data.tasks[one.task], others: one.played_task === "" ? [] : data.episodes.filter(isRelated)};
}
