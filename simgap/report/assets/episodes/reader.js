// The episode that the address names, and the one beside it, in a dialog over the page.
const isTyping = (event) => event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select, textarea");
const openIds = (view) => (view.episode ? nodes(view.episode, view.beside) : []);
const openRows = (view) => openIds(view).map((id) => rowsWithId(id)[0]);

function episodeReader(list) {
  const [body, names, place] = ["episodes", "sides about", "place quiet"].map((className) => element("div", {className}));
  const listed = (view) => list.listed(view, choiceOf(view));
  const beside = picker("beside", "Beside it", (id) =>
    go(id === "any" ? {...CLOSED, section: "episodes", beside: readAddress().episode} : {beside: id, turn: null}));
  // In the order in which they were pressed, however long the list takes to come.
  let acting = Promise.resolve(), drawn, turn;
  const inTurn = (act) => (acting = acting.then(act).catch(console.error));

  async function step(by, fits = () => true) {
    const view = readAddress(), [row] = openRows(view), {shown} = await listed(view), at = shown.indexOf(row);
    // Among tasks that went better for another agent, one step is one task.
    const isNext = (other) => fits(other) && !(view.worse && at >= 0 && columns.task.codes[other] === columns.task.codes[row]);
    const next = at < 0 ? shown.find(isNext) : by > 0 ? shown.slice(at + 1).find(isNext) : shown.slice(0, at).findLast(isNext);
    if (!known(next)) return;
    const page = Math.floor(shown.indexOf(next) / PAGE) + 1;
    go({beside: null, ...opening(next, view), page: page > 1 ? page : null}, {replace: Boolean(view.episode)});
  }

  async function label(whose) {
    const view = readAddress(), row = openRows(view).find(canLabel);
    if (!known(row)) return;
    labelling.store(row, {source: whose});
    if (view.queue && whose) await step(1, isInQueue);
  }

  const labelling = labelBar((whose) => inTurn(() => label(whose)));
  const keyed = (text, key, onclick) => button([text, " ", element("kbd", {}, key)], onclick);
  const close = () => go({...CLOSED, queue: null});
  const steps = element("span", {className: "steps"}, place, keyed("Previous", "k", () => inTurn(() => step(-1))), keyed("Next", "j", () => inTurn(() => step(1))));
  const top = element("div", {className: "top"}, element("div", {className: "bar"}, keyed("← Back", "esc", close), steps), names, labelling.node);
  const dialog = element("dialog", {id: "reader", ariaLabel: "Episode", tabIndex: -1}, top, element("div", {className: "controls"}, beside.node), body);
  dialog.onclose = () => !dialog.open && readAddress().episode && close();
  addEventListener("keydown", (event) => {
    if (isTyping(event)) return;
    const by = {j: 1, k: -1}[event.key];
    if (by && readAddress().section === "episodes") inTurn(() => step(by));
    if (Object.hasOwn(LABEL_KEYS, event.key) && !event.repeat) inTurn(() => label(LABEL_KEYS[event.key]));
  });
  document.body.append(dialog);

  async function drawEpisodes(view, key) {
    const rows = openRows(view), absent = openIds(view).find((_, at) => !known(rows[at])), toLabel = rows.find(canLabel);
    // Emptied at once, so that nothing of the episode before is under this one's name.
    fill(body);
    fill(names, !absent && rows.map((row) => element("div", {}, nameOf(episodeAt(row)))));
    dialog.classList.toggle("two", rows.length > 1);
    steps.hidden = view.section !== "episodes";
    beside.node.hidden = Boolean(absent);
    const side = rows.length > 1 && "AB"[rows.indexOf(toLabel)];
    labelling.show(absent ? undefined : toLabel, side);
    if (absent) {
      return fill(body, missing(isServed ? `There is no episode ${shortId(absent)}.` : `This file does not hold episode ${shortId(absent)}. \`simgap view\` opens any by its id.`));
    }
    beside.set(counterparts(...rows), ids[rows[1]] ?? "");
    const [episodes, {shown, terms}] = await Promise.all([readEpisodes(rows).catch((error) => error), steps.hidden ? {shown: [], terms: []} : listed(view)]);
    if (key !== drawn) return;
    if (episodes instanceof Error) return fill(body, missing(episodes.message));
    labelling.show(toLabel, side, view.queue && shown.filter(canLabel));
    fill(place, shown.includes(rows[0]) && `${whole(shown.indexOf(rows[0]) + 1)} of ${whole(shown.length)}`);
    fill(names, episodes.map((one) => element("div", {}, nameOf(one))));
    fill(body, episodesView(episodes, terms));
    dialog.style.scrollPaddingTop = `${top.offsetHeight + 8}px`;
    dialog.scrollTo(0, 0);
    body.querySelector(".turn mark")?.scrollIntoView({block: "center"});
  }

  let drawing;
  return async function show(view) {
    const key = JSON.stringify([openIds(view), view.queue]);
    if (key !== drawn) {
      [drawn, turn] = [key, undefined];
      if (!view.episode) {
        fill(body);
        return dialog.close();
      }
      if (!dialog.open) dialog.showModal();
      if (document.activeElement.id !== "beside") dialog.focus();
      drawing = drawEpisodes(view, key);
    }
    await drawing;
    if (key !== drawn || !view.turn) return;
    turn?.classList.remove("linked");
    turn = [...body.querySelectorAll(".turn")].filter((one) => one.dataset.turn === view.turn).sort((a, b) => b.matches(".call") - a.matches(".call") || b.matches(".differs") - a.matches(".differs"))[0];
    turn?.classList.add("linked");
    jumpTo(turn, "center");
  };
}

// One of each kind of episode on the same task: other users with its agent first, and then other agents with its user.
function counterparts(row, chosen) {
  const one = episodeAt(row), same = (name) => among(name, valuesOf(row, name));
  const others = tally([same("benchmark"), same("played")]).rows.filter((other) => other !== row && other < ids.length).map(episodeAt)
    .filter((other) => other.agent === one.agent || other.simulator === one.simulator);
  const text = (other) => `${other.agent} with ${userOf(other)}${other.in_marts ? "" : `, batch ${other.batch}`}: ${OUTCOMES[other.outcome]}`;
  const distance = (other) => 2 * (other.agent !== one.agent) + (other.simulator === one.simulator) + 4 * !other.in_marts;
  const kinds = new Map(others.sort((a, b) => distance(a) - distance(b)).map((other) => [text(other), other.episode_id]));
  if (known(chosen)) kinds.set(others.some((other) => other.row === chosen) ? text(episodeAt(chosen)) : `${titleOf(episodeAt(chosen))}, ${text(episodeAt(chosen))}`, ids[chosen]);
  return [["", "nothing"], ...[...kinds].map(([name, id]) => [id, name]), ["any", "another, from the list…"]];
}
