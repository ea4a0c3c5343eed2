// The customer's own tools: a list to search, and a form for the one that is chosen.
const find = (selector) => document.querySelector(selector);
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const SHOWN_AT_ONCE = 5;
const wordsOf = (text) => text.toLowerCase().replaceAll("-", "").split(/[\s_.,()/]+/).filter(Boolean);

// Those that match the most words, by name before description. People type what the agent said: "turn on mobile data".
function matching(tools, search) {
  const wanted = wordsOf(search), scored = tools.map((tool) => {
    const name = wordsOf(`${tool.name} ${tool.label}`), about = wordsOf(tool.about);
    const scores = wanted.map((word) => {
      const begins = (other) => other.startsWith(word);
      return name.includes(word) ? 3 : name.some(begins) ? 2 : about.some(begins) ? 1 : 0;
    });
    return {tool, found: scores.filter(Boolean).length, score: scores.reduce((sum, one) => sum + one, 0)};
  });
  const most = Math.max(...scored.map(({found}) => found), wanted.length ? 1 : 0);
  return scored.filter(({found}) => found === most).sort((one, other) => other.score - one.score).map(({tool}) => tool);
}

function fieldOf({id, label, about, required, options, type}) {
  const input = make(options.length ? "select" : "input", {id: `a-${id}`, name: `a-${id}`, required});
  const wordFor = (option) => (type === "boolean" && {true: "Yes", false: "No"}[option]) || option;
  if (options.length) input.append(...["", ...options].map((option) => new Option(wordFor(option), option)));
  // A phone would turn "messaging" into "Messaging", which a tool takes for another name.
  else Object.assign(input, {autocapitalize: "none", spellcheck: false}).setAttribute("autocorrect", "off");
  input.setAttribute("aria-describedby", `about-${id}`);
  const row = make("div", {className: "field"});
  row.append(
    make("label", {htmlFor: input.id, textContent: required ? label : `${label} (optional)`}),
    make("p", {id: `about-${id}`, className: "quiet", textContent: about}),
    input,
  );
  return row;
}

export function setUpActions(tools, run) {
  const dialog = find("#actions"), form = dialog.querySelector("form"), choice = find("#tool"), search = find("#search");
  const choose = () => {
    const tool = tools.find(({name}) => name === choice.value);
    find("#about").textContent = tool?.about ?? "No action has those words. Try others.";
    find("#do").disabled = !tool;
    form.querySelector(".inputs").replaceChildren(...(tool?.fields ?? []).map(fieldOf));
  };
  const list = () => {
    choice.replaceChildren(...matching(tools, search.value).map(({label, name}) => new Option(label, name)));
    choice.size = Math.max(2, Math.min(choice.length, SHOWN_AT_ONCE));
    choice.selectedIndex = 0;
    choose();
  };
  search.hidden = tools.length <= SHOWN_AT_ONCE;
  search.placeholder = `Search ${tools.length} actions`;
  [search.oninput, choice.onchange] = [list, choose];
  list();
  // Never straight from the search box: a phone's Go key would run whatever came first.
  search.onkeydown = (event) => {
    if (["Enter", "ArrowDown"].includes(event.key) && !event.isComposing) {
      event.preventDefault();
      if (!choice.length) return;
      choice.focus();
      if (event.key === "ArrowDown" && choice.selectedIndex < choice.length - 1) {
        choice.selectedIndex++;
        choose();
      }
    }
  };
  // Enter goes on to the next field that must be filled in, and does it once there is none.
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || event.target.matches("#search, button")) return;
    if (CSS.supports("selector(:open)") && event.target.matches(":open")) return;
    event.preventDefault();
    const empty = form.querySelector(".inputs :invalid");
    if (empty && empty !== event.target) empty.focus();
    else if (choice.value) form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const answers = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name.slice(2), value]));
    dialog.close();
    // If it is refused, the form is as they left it.
    run(choice.value, answers, () => {
      if (dialog.open) return;
      search.value = "";
      list();
    });
  };
  find("#act").onclick = () => {
    // The dialog covers the message that says what to do.
    const asked = [...document.querySelectorAll("#log .agent")].at(-1);
    find("#asked").replaceChildren(...(asked?.cloneNode(true).childNodes ?? []));
    find("#asked").hidden = !asked;
    dialog.showModal();
    (search.hidden ? choice : search).focus();
  };
  find("#back").onclick = () => dialog.close();
  find("#act").hidden = find("#own-tools").hidden = false;
}
