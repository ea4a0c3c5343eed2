// The page: its sections, and what is drawn again when the address changes.
const isScored = (choice) => choice.isScored;
// Each one's id, title and contents, and when it has a place. They follow the choice.
const SECTIONS = [
  ["answer", "The findings", answerSection],
  ["outcomes", "How people's chats went", outcomesSection, (choice) => choice.rows("outcomes").some((row) => row.kind !== "all")],
  ["next-turn", "The next turn", nextTurnSection, (choice) => turnRows(choice, "next_turn").length > 0],
  ["scorecard", "Scorecard", scorecardSection],
  ["calibration", "Is it right about which tasks are hard?", difficultySection, isScored],
  ["groups", "For whom", groupsSection, isScored],
  ["agents", "Is the agent better than the others?", agentsSection, isScored],
  ["errors", "Errors", errorsSection, isScored],
  ["style", "How users write", styleSection, (choice) => choice.isScored || choice.both("style").length > 0],
  ["capability", "Does the gap depend on the agent?", capabilitySection, isScored],
  ["history", "History and data quality", historySection],
];

function start() {
  const source = {list: listHeld, episode: readHeld}, list = episodeList(source), sweep = tables.sweep.length > 0 && sweepSection();
  const setChooser = chooser(), showEpisode = episodeReader(source, list);
  const section = (id, title, ...content) => element("section", {id, tabIndex: -1}, title && element("h2", {}, title), content);
  const lead = section("lead"), contents = element("nav", {id: "contents", tabIndex: -1}), chosen = element("div", {});
  // These two are never drawn again, so they keep what is typed and set in them.
  const lasting = [section("episodes", "Episodes", list.node)];
  if (sweep) lasting.push(section("sweep", "A made-up model: what if an agent were better?", sweep.node));
  let drawn;

  function drawChoice(choice) {
    const sections = SECTIONS.filter(([, , , applies]) => applies?.(choice) ?? true)
      .map(([id, title, content]) => section(id, title, content(choice))).filter((one) => one.childElementCount > 1);
    fill(lead, leadSection(choice));
    fill(chosen, sections);
    fill(contents, element("h2", {}, "Contents"),
      element("ol", {}, [...sections, ...lasting].map((one) => element("li", {}, link(one.firstChild.textContent, {section: one.id})))));
  }

  fill(byId("sections"), lead, contents, chosen, lasting);
  // The next build may put another agent first, and a link must go on showing this one.
  const {benchmark, agent} = choiceOf(readAddress());
  history.replaceState(history.state, "", addressWith(readAddress(), {benchmark, agent}));
  followAddress((view) => {
    const choice = choiceOf(view), key = JSON.stringify([choice.benchmark, choice.agent, choice.simulator, choice.notices]);
    if (key !== drawn) {
      keepingPlace(() => {
        setChooser(choice);
        drawChoice(choice);
      });
    }
    drawn = key;
    if (sweep) sweep.show(view.theta);
    drawCharts();
    return Promise.all([list.show(view), showEpisode(view)]);
  });
}

if (data.agents.length) start();
