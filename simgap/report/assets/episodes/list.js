// The list of episodes, with its search, its count and its pages.
const PAGE = 50, TYPING_MS = 250;
const VIEW_HAS_ALL = "`simgap view` has them all.";

// What a view lists. `shown` has the rows that can be opened, in order.
async function listOf(view, choice) {
  const query = (view.q ?? "").trim(), named = rowsWithId(query), filters = testsOf(view, choice);
  if (named.length) return {shown: named, total: named.length, held: named.length, terms: [], tests: filters, isById: true};
  const {terms, tests: searches} = await searchFor(query), tests = [...filters, ...searches], found = tally(tests), finding = findingAt(view, choice);
  // A file cannot always count what it leaves out. The finding has counted it.
  if (found.isBound && finding && found.rows.length) Object.assign(found, {total: finding.episodes, isBound: false, scored: 0, isFindings: true});
  return {...found, terms, tests, finding, shown: inListOrder(found.rows.filter((row) => row < ids.length), view.first, finding?.examples)};
}

function episodeList() {
  const [pinned, results] = ["pinned", "results"].map((className) => element("div", {className}));
  const status = element("div", {id: "found", role: "status"}), search = searchBox(), filters = filterBar();
  let asked, loading, drawn;

  // The same rows until a filter changes, so that a label does not move the list under its reader.
  function listed(view, choice) {
    const key = JSON.stringify([choice.key, Object.keys(NO_FILTERS).map((name) => !["page", "queue"].includes(name) && view[name])]);
    if (key !== asked) loading = listOf(view, choice).catch((error) => ({shown: [], terms: [], tests: testsOf(view, choice), error}));
    asked = key;
    return loading;
  }

  async function show(view, choice) {
    fill(pinned, view.beside && !view.episode && element("p", {className: "empty"},
      "Choose an episode to put beside ", element("code", {}, shortId(view.beside)), ". ", link("Cancel", CLOSED)));
    const waiting = listed(view, choice), key = JSON.stringify([asked, view.page]);
    if (key === drawn) return;
    drawn = key;
    search.show(view.q ?? "");
    results.ariaBusy = "true";
    const slow = setTimeout(() => key === drawn && fill(status, paragraph("Searching…")), 500), found = await waiting;
    clearTimeout(slow);
    if (key !== drawn) return;
    const pages = Math.ceil(found.shown.length / PAGE), page = Math.max(1, Math.min(parseInt(view.page, 10) || 1, pages));
    const rows = found.shown.slice((page - 1) * PAGE, page * PAGE), items = rows.map((row) => episodeRow(episodeAt(row), opening(row, view)));
    const hadFocus = results.contains(document.activeElement);
    filters.show(view, choice, found.tests);
    fill(status, found.error ? missing(found.error.message) : describeList(found, view, choice));
    fill(results, rows.length > 0 && [element("ol", {}, items), pager(page, pages)]);
    if (hadFocus && !view.episode) {
      scrollTo(0, 0);
      results.querySelector("a")?.focus({preventScroll: true});
    }
    const excerpts = rows.length ? await Promise.resolve(source.excerpts(rows, found.terms[0] ?? "")).catch((error) => void status.append(missing(error.message))) : {};
    items.forEach((item, at) => excerpts?.[rows[at]] && item.append(markWords(element("q", {dir: "auto"}, excerpts[rows[at]]), found.terms)));
    if (key === drawn) results.ariaBusy = "false";
  }

  return {node: element("div", {className: "list"}, search.node, filters.node, pinned, status, results), show, listed};
}

// The change of view that opens a row. Among tasks that went better for another agent, that one's success goes beside it.
function opening(row, view) {
  if (!view.worse) return {episode: ids[row], turn: null};
  const same = ["benchmark", "user", "task"].map((name) => among(name, valuesOf(row, name)));
  const better = tally([...same, among("agents", view.worse), among("outcome", ["success"]), among("batch", [IN_FIGURES])]).rows[0];
  return {episode: ids[row], beside: ids[better] ?? null, turn: null};
}

function describeList(found, view, choice) {
  const {total, held, withheld, passed, scored, isBound, finding, terms, shown} = found, upTo = isBound ? "Up to " : "";
  const tasks = view.worse && ` on ${counted(new Set(shown.map((row) => columns.task.codes[row])).size, "task")}`;
  const rate = !isBound && scored > 0 && (view.outcome?.length ?? 2) > 1 && ` ${whole(passed)} of the ${whole(scored)} that are scored passed (${percent(passed / scored)}).`;
  const isPrivate = withheld > 0, isCut = total - held > withheld || (found.isFindings && !isPrivate);
  return [
    finding && element("p", {className: "behind-this"}, strong("Behind: "), withCode(finding.claim)),
    element("div", {className: "count"},
      element("p", {}, strong(total ? [upTo, counted(total, "episode"), tasks, "."] : "There is no such episode."), rate,
        found.isById ? " Found by its id, whatever the filters." : !total && " Remove a filter, or search for fewer words."),
      shown.length > 0 && element("p", {className: "tools"}, queueButton(shown), downloadButton(shown))),
    total > held && paragraph(nodes(
      held ? `This file holds ${whole(held)} of them${terms.length ? ", and the others were not searched" : ""}.` : "This file holds none of them.",
      isPrivate && "Those with people, or on the goals of their chats, are left out, as it may be shared. `simgap report --include-people` adds them.",
      isCut && held > 0 && "It has room only for a sample, which does not show how common anything is.", VIEW_HAS_ALL).join(" "), "quiet"),
  ];
}

function searchBox() {
  let typing;
  const submit = () => {
    clearTimeout(typing);
    typing = null;
    // One search is one step for Back, however many letters it took.
    if (input.value !== (readAddress().q ?? "")) go({q: input.value, page: null}, {replace: Boolean(readAddress().q)});
  };
  const input = element("input", {id: "search", type: "search", maxLength: 300, autocomplete: "off", ariaLabel: "Search the episodes",
    placeholder: "Search messages, calls, results, tasks or ids",
    onkeydown: (event) => event.key === "Enter" && submit(),
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(submit, TYPING_MS);
    }});
  return {node: input, show: (text) => typing || (input.value = text)};
}

function episodeRow(one, change) {
  const about = [one.source && `whose fault: ${one.source}`, ...one.errors.map(words), one.rules.length > 0 && `breaks ${one.rules.map(words).join(", ")}`,
    one.user_faults.length > 0 && `user's fault: ${one.user_faults.map(words).join(", ")}`, !one.in_marts && `batch ${one.batch}`, ...[...one.groups, ...one.tags].slice(0, 4)];
  const node = element("li", {},
    element("div", {}, outcomeTag(one), " ", link(breakable(`${titleOf(one)}: ${one.agent} with ${userOf(one)}`), change), " ", element("span", {className: "yours"}, labelTag(one.episode_id))),
    element("code", {}, shortId(one.episode_id)),
    element("small", {}, between(about, " · ")));
  node.dataset.episode = one.episode_id;
  return node;
}

const pager = (page, pages) => pages > 1 && element("p", {className: "pager"}, page > 1 && link("← Previous page", {page: page - 1}),
  element("span", {className: "quiet"}, `Page ${whole(page)} of ${whole(pages)}`), page < pages && link("Next page →", {page: page + 1}));
