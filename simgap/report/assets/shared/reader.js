// The episode that the address names, and the one beside it, in a dialog over the list.
// `source.episode(id)` gives an episode with the `others` on its task. `source.extras(episode)` adds to what is drawn.
const CLOSED = {episode: null, beside: null};
const isTyping = (event) => event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea");

function episodeReader(source, list) {
  const episodes = element("div", {className: "episodes"}), controls = element("div", {className: "controls"});
  const beside = picker("beside", "Beside it", (id) => go(id === "any" ? {episode: null, beside: first.episode_id} : {beside: id}));
  const step = async (by) => {
    // From the address, because a second key may come before the episode has.
    const {episode} = readAddress(), change = await list.step(episode, by);
    if (change) go({...change, beside: null}, {replace: Boolean(episode)});
  };
  const keyed = (text, key, onclick) => button([text, " ", element("kbd", {}, key)], onclick);
  const toSecond = button("The second is below ↓", () => episodes.lastChild.scrollIntoView(), {className: "to-second"});
  const dialog = element("dialog", {id: "reader", ariaLabel: "Episode", tabIndex: -1},
    element("div", {className: "bar"}, keyed("← Back", "esc", () => go(CLOSED)), keyed("Previous", "k", () => step(-1)), keyed("Next", "j", () => step(1))),
    controls, episodes);
  let first, drawn;

  dialog.onclose = () => !dialog.open && readAddress().episode && go(CLOSED);
  addEventListener("keydown", (event) => {
    const by = {j: 1, k: -1}[event.key];
    if (by && !isTyping(event)) step(by);
  });
  document.body.append(dialog);

  return async function show(view) {
    const ids = view.episode ? [view.episode, view.beside].filter(Boolean) : [], key = ids.join();
    if (key === drawn) return;
    const isSame = ids.length > 0 && drawn?.split(",")[0] === view.episode;
    drawn = key;
    // Emptied at once, so that no key acts on the episode that was here before.
    fill(episodes);
    if (!isSame) fill(controls);
    if (!ids.length) {
      first = undefined;
      return dialog.close();
    }
    if (!dialog.open) dialog.showModal();
    if (!isSame) dialog.focus();
    const read = await Promise.allSettled(ids.map(async (id) => source.episode(id)));
    if (key !== drawn) return;
    first = read[0].value;
    dialog.classList.toggle("two", ids.length > 1);
    fill(episodes, read.map(({value, reason}) => (value ? episodeView(value, source.extras?.(value)) : missing(reason.message))));
    if (!first) return;
    beside.set(counterparts(first, read[1]?.value), read[1]?.value?.episode_id ?? "");
    if (!beside.node.isConnected) fill(controls, beside.node, toSecond);
    const terms = await list.searchedFor();
    if (!terms.length || key !== drawn) return;
    for (const said of episodes.querySelectorAll(".turn:is(.user, .assistant) > div")) fill(said, marked(said.textContent, terms));
  };
}

// One of each kind of episode on the same task: other users with its agent first, and then other agents with its user.
function counterparts(one, chosen) {
  const text = (other) => `${other.agent} with ${userOf(other)}${other.in_marts ? "" : `, batch ${other.batch}`}: ${OUTCOMES[other.outcome]}`;
  const distance = (other) => 2 * (other.agent !== one.agent) + (other.simulator === one.simulator) + 4 * !other.in_marts;
  const kinds = new Map([...one.others].sort((a, b) => distance(a) - distance(b)).map((other) => [text(other), other.episode_id]));
  if (chosen) kinds.set(chosen.played_task === one.played_task ? text(chosen) : `${titleOf(chosen)}, ${text(chosen)}`, chosen.episode_id);
  return [["", "nothing"], ...[...kinds].map(([name, id]) => [id, name]), ["any", "another, from the list…"]];
}
