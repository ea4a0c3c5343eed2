// Labelling who caused a failure, by key or button. The page shows a label only once the server has stored it.
const LABEL_KEYS = {a: "agent", u: "user", b: "both", o: "other", x: null};
// Labels are sent one after another, so that the last key pressed is the one that stands.
let labelling = Promise.resolve();

function labelPanel(one) {
  if (!one.source) return null;
  if (!one.labeller) return paragraph("Labels are kept in a workspace's store. To label, start `simgap view` in the workspace.", "quiet");
  const status = element("p", {role: "status"});
  const note = element("input", {type: "text", maxLength: 2000, placeholder: "A note, if you like", ariaLabel: "Note", value: one.label?.note ?? "",
    // Enter hands the keys back to labelling.
    onkeydown: (event) => event.key === "Enter" && note.closest(".labelling").focus(),
    onchange: () => label && send(label.source)});
  const buttons = Object.entries(LABEL_KEYS).map(([key, source]) =>
    [source, button([source ?? "no label", " ", element("kbd", {}, key)], () => send(source), {value: key})]);
  let {label} = one;

  function show(text, className = "quiet") {
    for (const [source, node] of buttons) node.ariaPressed = String(source !== null && source === label?.source);
    status.className = className;
    fill(status, withCode(text));
    const mark = document.querySelector(`[data-episode="${one.episode_id}"] .yours`);
    if (mark) fill(mark, label && tag(`your label: ${label.source}`));
  }

  const stored = () => `Stored as ${one.labeller}'s label: ${label.source}. \`simgap build\` puts it into the figures.`;

  function send(source) {
    const given = {episode_id: one.episode_id, source, note: note.value};
    labelling = labelling.then(() => storeLabel(given)).then((answer) => {
      ({label} = answer);
      show(label ? stored() : "Your label was taken back. `simgap build` takes it out of the figures.");
    }, (error) => {
      show(error.message, "refused");
      // The reader may have gone on to the next episode, and must not think that this one was labelled.
      if (!status.isConnected) fill(byId("reader").querySelector(".controls"), missing(`Episode ${shortId(one.episode_id)} was not labelled. ${error.message}`));
    });
  }

  show(label ? stored() : "A label overrides the rules and the judge.");
  return element("div", {className: "labelling", tabIndex: -1}, element("div", {className: "sources"}, strong("Whose fault?"), buttons.map(([, node]) => node)), note, status);
}

function labelByKey(event) {
  if (isTyping(event) || event.repeat || !Object.hasOwn(LABEL_KEYS, event.key)) return;
  const panel = event.target.closest(".labelling") ?? document.querySelector("#reader[open] .labelling");
  panel?.querySelector(`button[value="${event.key}"]`).click();
}
