// Labelling who caused a failure, in `simgap view`. The page shows a label only once the server has stored it.
const LABEL_KEYS = {a: "agent", u: "user", b: "both", o: "other", x: ""};
const labels = new Map(Object.entries(data.labels ?? {}));
// Rows for which a key was pressed, so that the queue need not wait for the server.
const labelled = new Set();
const canLabel = (row) => Boolean(data.labeller) && known(row) && valuesOf(row, "source").length > 0;
const isLabelled = (row) => Boolean(labels.get(ids[row])?.source);
const isInQueue = (row) => canLabel(row) && !isLabelled(row) && !labelled.has(row);
const labelTag = (id) => labels.has(id) && tag(labels.get(id).source ? `your label: ${labels.get(id).source}` : "your note");

// The index has the labels of the last build. The filter also follows those given since.
const builtLabels = [...columns.labelled.codes], LABELLED = columns.labelled.values.push(["yes"]) - 1;
const noteLabel = (row) => (columns.labelled.codes[row] = isLabelled(row) ? LABELLED : builtLabels[row]);
if (labels.size) ids.forEach((id, row) => labels.has(id) && noteLabel(row));

function queueButton(rows) {
  const start = () => go({...opening(rows.find(isInQueue) ?? rows.find(canLabel), readAddress()), queue: 1});
  return rows.some(canLabel) && button("Label the failures", start, {id: "queue"});
}

// It stays at the top of the reader, and names the episode that a key labels. `onlabel` is called with the source of a button.
function labelBar(onlabel) {
  const [title, progress, status, refusals] = ["whose", "progress quiet", "stored quiet", "refusals"].map((className) => element("div", {className}));
  const buttons = Object.entries(LABEL_KEYS).map(([key, whose]) => button([whose || "no label", " ", element("kbd", {}, key)], () => onlabel(whose), {value: whose}));
  const note = element("input", {type: "text", maxLength: 2000, placeholder: "A note, if you like", ariaLabel: "Note",
    // Enter hands the keys back to labelling.
    onkeydown: (event) => event.key === "Enter" && byId("reader").focus(),
    oninput: () => store(row, {note: note.value})});
  const node = element("div", {className: "labelling"}, title, element("div", {className: "sources"}, buttons), note, status, progress);
  // By row: what is still to be stored, and why it was refused.
  const unsent = new Map(), refused = new Map();
  let row, queue, sending = 0;
  status.role = "status";
  refusals.role = "alert";
  addEventListener("beforeunload", (event) => unsent.size > 0 && event.preventDefault());

  async function store(target, change) {
    const given = {...unsent.get(target), ...change}, id = ids[target];
    unsent.set(target, given);
    if (given.source) labelled.add(target);
    sending += 1;
    try {
      const label = await source.label({episode_id: id, ...given});
      label ? labels.set(id, label) : labels.delete(id);
      if (unsent.get(target) === given) unsent.delete(target);
      refused.delete(target);
      noteLabel(target);
    } catch (error) {
      refused.set(target, error.message);
    }
    sending -= 1;
    labelled.delete(target);
    const mark = document.querySelector(`[data-episode="${id}"] .yours`);
    if (mark) fill(mark, labelTag(id));
    update();
  }

  function update() {
    const label = labels.get(ids[row]), done = queue?.filter(isLabelled).length;
    for (const one of buttons) one.ariaPressed = String(one.value !== "" && one.value === label?.source);
    fill(status, sending ? "Storing…" : label ? withCode(`Stored as ${data.labeller}'s${label.source ? ". `simgap build` counts it." : " note."}`) : "");
    fill(progress, queue && [element("progress", {max: queue.length, value: done}), ` ${whole(done)} of ${whole(queue.length)} labelled`]);
    // The reader may have gone on, and must not think that these were stored.
    fill(refusals, [...refused].map(([target, why]) => element("p", {className: "alarm"},
      `Not stored for ${shortId(ids[target])}. `, withCode(why), " ", button("Try again", () => store(target, {})))));
  }

  function show(target, side, queued) {
    if (target !== row) note.value = unsent.get(target)?.note ?? labels.get(ids[target])?.note ?? "";
    [row, queue] = [target, queued];
    node.hidden = !known(row);
    if (known(row)) fill(title, strong(`Whose fault is ${side || "this"}?`));
    update();
  }

  return {node: [node, refusals], show, store};
}
