// The pages, their navigation, and what is drawn again when the address changes.
const BY_AGENT = ["benchmark", "agent"], BY_SIMULATOR = [...BY_AGENT, "simulator"];

function start() {
  const list = episodeList(), sweep = tables.sweep.length > 0 && sweepPage();
  // Each one's id, title, contents, and the pickers that it follows. One with no contents is not offered.
  const pages = [
    ["overview", "Overview", overviewPage, BY_AGENT],
    ["scores", "Success and cost", scoresPage, BY_AGENT],
    ["people", "Against people", peoplePage, BY_SIMULATOR],
    ["groups", "For whom", groupsPage, BY_SIMULATOR],
    ["outcomes", "How chats went", outcomesPage, BY_AGENT],
    ["next-turn", "The next turn", nextTurnPage, ["benchmark"]],
    ["errors", "Why it fails", errorsPage, BY_SIMULATOR],
    ["style", "How users write", stylePage, BY_SIMULATOR],
    ["tuning", "Tuning", (choice) => findingsBlock("Did tuning help?", choice.findings("tuning"), choice, Infinity), BY_AGENT],
    ["agents", "Other agents", agentsPage, BY_SIMULATOR],
    ["history", "Night by night", historyPage, BY_SIMULATOR],
    ["checks", "Checks on the data", checksPage, BY_AGENT],
    // These two are never built again, so they keep what is typed and set in them.
    ["episodes", "Episodes", () => list.node, ["benchmark"]],
    ["sweep", "A made-up model", () => sweep?.node, []],
  ].map(([id, title, contents, follows]) => ({id, title, contents, follows}));
  const setChooser = chooser(), showEpisode = episodeReader(list), main = byId("page");
  let offered, chosen, drawn;

  function drawPage(page, choice) {
    const isLost = !offered.includes(page), {id, title, contents, follows} = isLost ? offered[0] : page;
    setChooser(isLost ? {...choice, notices: [...choice.notices, `"${page.title}" has nothing for this choice.`]} : choice, follows);
    fill(byId("pages"), offered.map((one) => link(one.title, toPage(one.id), {ariaCurrent: one.id === id ? "page" : null})));
    byId("pages").querySelector("[aria-current]").scrollIntoView({block: "nearest", inline: "center", container: "nearest"});
    main.dataset.page = id;
    document.title = `${data.build.synthetic ? "Synthetic: " : ""}${title} · simgap`;
    fill(main, id !== "overview" && element("h2", {}, title), contents(choice));
  }

  // The next build may put another agent first, and a link must go on showing this one.
  const asked = readAddress(), [row] = openRows(asked), {benchmark, agent} = choiceOf(known(row) ? {...episodeAt(row), ...asked} : asked);
  history.replaceState(history.state, "", addressWith(asked, {benchmark, agent}));
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || isTyping(event) || readAddress().episode) return;
    event.preventDefault();
    if (main.dataset.page !== "episodes") go(toPage("episodes"));
    byId("search").focus();
  });
  followAddress((view) => {
    const choice = choiceOf(view), page = pages.find((one) => one.id === view.section) ?? pages[0], key = JSON.stringify([choice.key, page.id]);
    if (choice.key !== chosen) offered = pages.filter((one) => nodes(one.contents(choice)).length > 0);
    if (key !== drawn) drawPage(page, choice);
    [chosen, drawn] = [choice.key, key];
    if (page.id === "sweep" && sweep) sweep.show(view.theta);
    drawCharts();
    return Promise.all([page.id === "episodes" && list.show(view, choice), showEpisode(view)]);
  });
}

function describeBuild({banner, built_at: built, episodes, simgap_version: version, whole: isWhole}) {
  Object.assign(byId("banner"), {textContent: banner, hidden: !banner});
  fill(byId("about"), `Built ${built} UTC from ${counted(episodes, "episode")}, by simgap ${version}. Intervals are 95%. `,
    data.has_people && strong(`This ${isServed ? "page shows" : "file holds"} people's transcripts. `),
    !isWhole && "The study is too large for one file, so the least studied agents and simulators are left out.");
}

describeBuild(data.build);
if (data.agents.length) start();
else fill(byId("page"), paragraph("There are no episodes yet. Add some with `simgap ingest` or `simgap run`."));
