// The list's filters: a menu for each, with what every choice in it would leave, and a chip for each that is set.
const FILTERS = {
  agents: "Agent", user: "User", outcome: "Outcome", task: "Task", level: "Difficulty", source: "Whose fault", cause: "Cause", error: "Error type",
  rule: "Broken rule", fault: "User's fault", ended: "Ended by", group: "Group", tag: "Tag", went: "Has outcome", day: "Day", batch: "Batch",
  labelled: "Labelled", doubt: "Doubt", common: "On tasks done by", worse: "On tasks that went better for",
};
const NO_FILTERS = Object.assign(Object.create(null), Object.fromEntries([...Object.keys(FILTERS), "first", "q", "page", "queue"].map((name) => [name, null])));
const MOST_OPTIONS = 200, FEW_OPTIONS = 12;
const BATCH_NAMES = new Map([[IN_FIGURES, "as in the figures"], ["*people", "people's, as in the figures"]]);

function optionName(name, value, choice) {
  if (value === ANY) return "any";
  if (name === "user" || name === "common") return userName(value);
  if (name === "batch") return BATCH_NAMES.get(value) ?? value;
  if (name === "outcome" && Object.hasOwn(OUTCOMES, value)) return OUTCOMES[value];
  const level = name === "level" && levelsOf(choice).find((row) => levelOf(row) === value);
  if (level) return `${level.simulator} ${levelName(level)}`;
  return ["cause", "error", "rule", "fault", "ended", "doubt"].includes(name) ? words(value) : value;
}

// What each value of a filter would leave, with the other filters as they are.
function optionsOf(name, tests, choice) {
  const {rows, isBound} = tally(tests.filter((test) => test.filter !== name)), {values, codes} = columns[name === "level" ? "task" : name];
  const levels = name === "level" && new Map(levelsOf(choice).flatMap((row) => row.tasks.map((task) => [task, levelOf(row)])));
  const isExact = !isBound && !rows.some((row) => weightOf(row) > 0 && values[codes[row]].includes(null)), options = new Map();
  for (const row of rows) {
    const weight = isExact ? weightOf(row) : Number(row < ids.length), [outcome] = valuesOf(row, "outcome");
    for (const given of weight ? values[codes[row]] : []) {
      const value = levels ? levels.get(given) : given;
      if (!known(value) || value === "*people") continue;
      const option = options.get(value) ?? options.set(value, {value, count: 0, passed: 0, scored: 0}).get(value);
      option.count += weight;
      option.scored += weight * SCORED.includes(outcome);
      option.passed += weight * (outcome === "success");
    }
  }
  return {options: [...options.values()].sort((a, b) => naturally(a.value, b.value)), isExact};
}

function filterMenu(name) {
  const panel = element("div", {className: "options"}), summary = element("summary", {}, FILTERS[name]);
  const find = element("input", {type: "search", placeholder: "Find", ariaLabel: `Find in ${FILTERS[name]}`, oninput: () => drawOptions()});
  const node = element("details", {id: `filter-${name}`, name: "filter", ontoggle: () => drawOptions()}, summary, element("div", {className: "menu"}, find, panel));
  let now;

  function drawOptions() {
    if (!node.open) return;
    const {view, choice, tests} = now, set = (withDefaults(view, choice)[name] ?? []).filter((one) => one !== ANY);
    const {options, isExact} = optionsOf(name, tests, choice), hasRate = isExact && !["outcome", "source", "cause", "labelled"].includes(name);
    const absent = set.filter((value) => !options.some((one) => one.value === value)).map((value) => ({value, count: 0}));
    const all = [...absent, ...options].map((one) => ({...one, text: optionName(name, one.value, choice)}));
    const fitting = all.filter((one) => one.text.toLowerCase().includes(find.value.toLowerCase()));
    const toggle = (value) => {
      const values = set.includes(value) ? set.filter((one) => one !== value) : [...set, value];
      go({[name]: values.length ? values : without(name), page: null});
    };
    const focused = panel.contains(document.activeElement) && document.activeElement.value;
    find.hidden = all.length <= FEW_OPTIONS && !find.value;
    fill(panel,
      fitting.slice(0, MOST_OPTIONS).map(({value, text, count, passed, scored}) => element("label", {},
        element("input", {type: "checkbox", value, checked: set.includes(value), onchange: () => toggle(value)}), element("span", {}, breakable(text)),
        element("small", {}, whole(count), hasRate && scored > 0 && ` · ${Math.round(100 * passed / scored)}% pass`))),
      fitting.length > MOST_OPTIONS && paragraph(`${whole(fitting.length - MOST_OPTIONS)} more. Type to find one.`, "quiet"),
      !fitting.length && paragraph("None, with the other filters as they are.", "quiet"),
      !isExact && paragraph("These count only the episodes that this file holds.", "quiet"));
    [...panel.querySelectorAll("input")].find((one) => one.value === focused)?.focus({preventScroll: true});
    const menu = panel.parentNode;
    menu.style.translate = "";
    menu.style.translate = `${Math.min(0, document.documentElement.clientWidth - 8 - menu.getBoundingClientRect().right)}px`;
  }

  function show(view, choice, tests) {
    now = {view, choice, tests};
    const isVaried = name === "level" ? levelsOf(choice).length > 1 : columns[name === "labelled" ? "source" : name].values.filter((values) => !values.includes(null)).length > 1;
    node.hidden = !isVaried && !view[name];
    node.classList.toggle("set", Boolean(view[name]) && !view[name].includes(ANY));
    drawOptions();
  }

  return {node, show};
}

// Two filters have a default, which must be lifted in so many words.
const without = (name) => (name === "agents" || name === "batch" ? ANY : null);

function filterBar() {
  const menus = Object.keys(FILTERS).filter((name) => name === "level" || Object.hasOwn(columns, name)).map(filterMenu);
  const bar = element("div", {className: "filters"}, menus.map((one) => one.node)), chips = element("div", {className: "active"});
  const close = (but) => menus.forEach(({node}) => node.contains(but) || (node.open = false));
  addEventListener("pointerdown", (event) => close(event.target));
  addEventListener("keydown", (event) => event.key === "Escape" && close(null));

  function show(asked, choice, tests) {
    const view = withDefaults(asked, choice), set = Object.keys(FILTERS).filter((name) => view[name] && !view[name].includes(ANY));
    const chip = (name) => {
      const names = view[name].map((value) => optionName(name, value, choice)), more = names.length > 4 ? ` and ${names.length - 4} more` : "";
      return link(`${FILTERS[name]}: ${names.slice(0, 4).join(name === "common" ? " and " : ", ")}${more} ✕`, {[name]: without(name), page: null}, {title: "Remove this filter"});
    };
    for (const menu of menus) menu.show(asked, choice, tests);
    fill(chips, set.map(chip), Object.keys(NO_FILTERS).some((name) => name !== "page" && asked[name]) && link("Start again", {...NO_FILTERS}, {className: "clear"}));
  }

  return {node: [bar, chips], show};
}
