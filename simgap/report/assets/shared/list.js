// The list of episodes, with its search, filters and pages.
// `source.list(view)` gives a page of `rows`, their `total`, the `fields` to filter by, and `notes` on what was found.
const PAGE = 50, TYPING_MS = 250;
const FILTERS = ["user", "group", "batch", "task", "level", "outcome", "error", "source", "rule"];
const NO_FILTERS = Object.fromEntries([...FILTERS, "q", "page"].map((name) => [name, null]));
const field = (name, label, options, any = "any") => ({name, label, options, any});
const inWords = (names) => names.map((name) => [name, words(name)]);

function episodeList(source) {
  const [filters, active, pinned, results] = ["filters", "active", "pinned", "results"].map((className) => element("div", {className}));
  const status = element("div", {id: "found", role: "status"}), pickers = new Map(), search = searchBox();
  let asked, loading, listed = {rows: []};

  function drawFilters(fields, view) {
    const set = fields.filter(({name}) => view[name]), chips = [];
    for (const {name, label, options, any} of fields) {
      if (!pickers.has(name)) {
        pickers.set(name, picker(`filter-${name}`, label, (value) => go({[name]: value, page: null})));
        filters.append(pickers.get(name).node);
      }
      const value = view[name] ?? "", text = options.find(([one]) => one === value)?.[1];
      const absent = value && !text ? [[value, `${value} (not here)`]] : [];
      pickers.get(name).set([["", any], ...options, ...absent], value);
      pickers.get(name).node.hidden = !value && !options.length;
      if (value) chips.push(link(`${label}: ${text ?? absent[0][1]} ✕`, {[name]: null, page: null}, {title: "Remove this filter"}));
    }
    const none = {...NO_FILTERS, ...Object.fromEntries(set.map(({name}) => [name, null]))};
    fill(active, chips, (set.length > 0 || view.q) && link("Clear all", none, {className: "within clear"}));
  }

  async function show(view) {
    const {episode, beside, section, theta, ...filtered} = view, key = JSON.stringify(filtered);
    fill(pinned, beside && !episode && element("p", {className: "empty"}, "Choose an episode to put beside ", element("code", {}, shortId(beside)), ". ", link("Cancel", CLOSED)));
    if (key === asked) return;
    asked = key;
    search.show(view.q ?? "");
    results.ariaBusy = "true";
    const slow = setTimeout(() => key === asked && fill(status, paragraph("Searching…")), 500);
    const [{value, reason}] = await (loading = Promise.allSettled([source.list(filtered)]));
    clearTimeout(slow);
    if (key !== asked) return;
    listed = value ?? {rows: []};
    if (value) drawFilters(value.fields, view);
    fill(status, value?.notes ?? missing(reason.message));
    const hadFocus = results.contains(document.activeElement);
    fill(results, listed.rows.length > 0 && [element("ol", {}, listed.rows.map((row) => episodeRow(row, listed.words))), pager(listed)]);
    results.ariaBusy = "false";
    if (hadFocus) {
      status.scrollIntoView();
      results.querySelector("a")?.focus({preventScroll: true});
    }
  }

  // The change of view that opens the episode before or after this one, if there is one.
  async function step(id, by) {
    await loading;
    const at = listed.rows.findIndex((row) => id && row.episode_id.startsWith(id)), next = at < 0 ? 0 : at + by;
    if (listed.rows[next]) return {episode: listed.rows[next].episode_id};
    const page = listed.page + by;
    if (!(page >= 1 && (page - 1) * PAGE < listed.total)) return null;
    return {page, episode: (await source.list({...readAddress(), page})).rows.at(by > 0 ? 0 : -1)?.episode_id};
  }

  if (!isNarrow()) opened.add("filters");
  const node = element("div", {className: "list"}, search.node, disclosure("filters", "Filters", filters), active, pinned, status, results);
  return {node, show, step, searchedFor: async () => (await loading)?.[0].value?.words ?? []};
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
    placeholder: "Search words, a task or an id",
    onkeydown: (event) => event.key === "Enter" && submit(),
    oninput: () => {
      clearTimeout(typing);
      typing = setTimeout(submit, TYPING_MS);
    }});
  return {node: input, show: (text) => typing || (input.value = text)};
}

const patternOf = (terms) => new RegExp(`(${terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")).join("|")})`, "iu");
const marked = (text, terms) => (terms.length ? text.split(patternOf(terms)).map((part, at) => (at % 2 ? element("mark", {}, part) : part)) : text);

function episodeRow(one, terms) {
  const about = [faultsOf(one), one.rules.length > 0 && `breaks: ${one.rules.map(words).join(", ")}`, !one.in_marts && `batch ${one.batch}`,
    one.groups.filter((name) => !name.includes(" × ")).slice(0, 4).join("; ")];
  const node = element("li", {},
    element("div", {}, link(breakable(`${titleOf(one)}: ${one.agent} with ${userOf(one)}`), {episode: one.episode_id}), " ", outcomeTag(one), " ",
      element("span", {className: "yours"}, one.label && tag(`your label: ${one.label.source}`))),
    element("code", {}, shortId(one.episode_id)),
    element("small", {}, between(about, " · ")),
    one.excerpt && element("q", {dir: "auto"}, marked(one.excerpt, terms)));
  node.dataset.episode = one.episode_id;
  return node;
}

function pager({page, total}) {
  const pages = Math.ceil(total / PAGE);
  return pages > 1 && element("p", {className: "pager"}, page > 1 && link("← Previous page", {page: page - 1}),
    element("span", {className: "quiet"}, `Page ${whole(page)} of ${whole(pages)}`), page < pages && link("Next page →", {page: page + 1}));
}
