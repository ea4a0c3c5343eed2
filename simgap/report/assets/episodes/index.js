// Filtering and counting, over the rows of `simgap.report.index`. Both forms of the page count here, and so agree.
// A row is an episode. In the report's file, further rows stand for those that it leaves out.
const {ids, columns, left_out: leftOut} = data.index, ROWS = ids.length + leftOut.length;
const PEOPLE = "people", ANY = "*", IN_FIGURES = "*figures", SCORED = ["success", "failure"];
// How a row fits a filter. One that was not counted by that filter may fit it.
const NO = 0, YES = 1, MAYBE = 2;
const EVERY_ROW = Uint32Array.from({length: ROWS}, (_, row) => row);

const userKey = (simulator) => (simulator === null ? PEOPLE : `simulator:${simulator}`);
const userName = (key) => key.replace(/^simulator:/, "");
const ofUser = (simulator) => ({user: userKey(simulator)});
const valuesOf = (row, name) => columns[name].values[columns[name].codes[row]];
const weightOf = (row) => (row < ids.length ? 1 : leftOut[row - ids.length][0]);

function episodeAt(row) {
  const all = (name) => valuesOf(row, name), one = (name) => all(name)[0];
  return {
    row, episode_id: ids[row], benchmark: one("benchmark"), agent: one("agents"), simulator: one("user") === PEOPLE ? null : userName(one("user")),
    batch: one("batch"), in_marts: all("batch").includes(IN_FIGURES), task_id: one("task") ?? "", outcome: one("outcome"), reason: one("ended"),
    errors: all("error"), source: one("source"), rules: all("rule"), user_faults: all("fault"), tags: all("tag"),
    groups: all("group").filter((name) => !name.includes(CROSSED)),
  };
}

function rowsWithId(text) {
  const start = /^(?:ep-)?([0-9a-f]{6,})$/.exec(text.toLowerCase())?.[1];
  return start ? ids.flatMap((id, row) => (id.startsWith(start) ? [row] : [])) : [];
}

// A test says how each row fits, by the code of its values in one column.
const testOf = (name, fit) => ({codes: columns[name].codes, fits: Uint8Array.from(columns[name].values, fit)});

function among(name, wanted, otherwise = NO) {
  const set = new Set(wanted), mayBeUncounted = name !== "batch" || wanted.some((one) => !one.startsWith(ANY));
  return testOf(name, (values) => (values.some((one) => set.has(one)) ? YES : mayBeUncounted && values.includes(null) ? MAYBE : otherwise));
}

// The rows that fit every test, and what they add up to.
function tally(tests) {
  const found = {rows: [], total: 0, held: 0, withheld: 0, passed: 0, scored: 0, isBound: false};
  const outcomes = columns.outcome.values.map(([name]) => SCORED.indexOf(name));
  next: for (let row = 0; row < ROWS; row++) {
    let isSure = true;
    for (const {codes, fits} of tests) {
      const fit = fits[codes[row]];
      if (fit === NO) continue next;
      isSure &&= fit === YES;
    }
    const weight = weightOf(row), outcome = outcomes[columns.outcome.codes[row]];
    found.rows.push(row);
    found.total += weight;
    if (row < ids.length) found.held += 1;
    else if (leftOut[row - ids.length][1]) found.withheld += weight;
    if (outcome >= 0) found.scored += weight;
    if (outcome === 0) found.passed += weight;
    found.isBound ||= !isSure && weight > 0;
  }
  return found;
}

// The filters that a view stands for: without one of their own, the chosen agent, and the batches that the figures use.
const withDefaults = (view, choice) => ({...view, agents: view.agents ?? [choice.agent], batch: view.batch ?? [IN_FIGURES]});

// Each test has the name of the filter that it comes from.
function testsOf(asked, choice) {
  const view = withDefaults(asked, choice), named = (filter) => (test) => ({...test, filter});
  const plain = (name) => (view[name] && !view[name].includes(ANY) ? [among(name, view[name])] : []);
  const within = [among("benchmark", [choice.benchmark]), ...plain("batch")];
  const ownTasks = testOf("differs", ([one]) => (one === null ? MAYBE : one ? NO : YES));
  const results = (agent, users) => resultsByTask([...within, ownTasks, among("outcome", SCORED), among("agents", [agent]), ...(users ? [among("user", users)] : [])]);
  const derived = {
    level: (levels) => [among("task", levelsOf(choice).filter((row) => levels.includes(levelOf(row))).flatMap((row) => row.tasks))],
    common: (users) => [ownTasks, ...view.agents.filter((agent) => agent !== ANY).flatMap((agent) => users.map((user) => {
      const {tasks, isWhole} = results(agent, [user]);
      return among("task", [...tasks.keys()], isWhole ? NO : MAYBE);
    }))],
    worse: ([other]) => {
      const [ours, theirs] = [choice.agent, other].map((agent) => results(agent, view.user)), rate = ({passed, scored} = {}) => passed / scored;
      const worse = [...ours.tasks].filter(([task, one]) => rate(one) < rate(theirs.tasks.get(task))).map(([task]) => task);
      // Rates from the sample that a file holds would name the wrong tasks.
      return [among("task", ours.isCounted && theirs.isCounted ? worse : [])];
    },
  };
  return [within[0], ...Object.keys(FILTERS).filter((name) => view[name]).flatMap((name) => (derived[name]?.(view[name]) ?? plain(name)).map(named(name)))];
}

// `isCounted` if every episode's task is known. `isWhole` also if only rows that count nothing tell which tasks there are.
function resultsByTask(tests) {
  const tasks = new Map();
  let isCounted = true, isListed = false;
  for (const row of tally(tests).rows) {
    const [task] = valuesOf(row, "task"), weight = weightOf(row);
    isCounted &&= task !== null;
    isListed ||= weight === 0;
    if (!known(task)) continue;
    const one = tasks.get(task) ?? tasks.set(task, {passed: 0, scored: 0}).get(task);
    one.scored += weight;
    if (valuesOf(row, "outcome")[0] === "success") one.passed += weight;
  }
  return {tasks, isCounted, isWhole: isCounted || isListed};
}

// The words of a search, and its tests. Each word is in a message, a call, a result or the task's id.
const rowsWith = new Map();
async function searchFor(query) {
  const task = query.replace(/^task\s+/i, "");
  if (task && columns.task.values.some(([one]) => one === task)) return {terms: [], tests: [among("task", [task])]};
  const terms = [...query.matchAll(/["“]([^"”]+)["”]|([^\s"“”]+)/g)].map((match) => match[1] ?? match[2]);
  const tests = await Promise.all(terms.map(async (term) => {
    const pattern = patternOf([term]), inId = testOf("task", ([id]) => pattern.test(id ?? ""));
    const fits = Uint8Array.from(EVERY_ROW, (row) => inId.fits[inId.codes[row]] || (row < ids.length ? NO : MAYBE));
    if (!rowsWith.has(term)) rowsWith.set(term, await source.rowsWith(term));
    for (const row of rowsWith.get(term)) fits[row] = YES;
    return {codes: EVERY_ROW, fits};
  }));
  return {terms, tests};
}

// By task, and the telling ones first: a finding's `examples`, and then those with each "filter: value" of `first`.
function inListOrder(rows, first = [], examples = []) {
  const {values, codes} = columns.task, byName = values.map((_, code) => code).sort((a, b) => naturally(values[a][0] ?? "", values[b][0] ?? ""));
  const place = new Uint32Array(values.length), telling = first.map((one) => /^(\w+): (.*)$/s.exec(one)).filter((parts) => parts && Object.hasOwn(columns, parts[1]));
  byName.forEach((code, at) => (place[code] = at));
  const tests = telling.map(([, name, value]) => among(name, [value]));
  const keys = Float64Array.from(rows, (row) => {
    const rank = tests.reduce((sum, test) => 2 * sum + (test.fits[test.codes[row]] !== YES), Number(!examples.includes(ids[row])));
    return (rank * values.length + place[codes[row]]) * ROWS + row;
  });
  return Array.from(keys.sort(), (key) => key % ROWS);
}
