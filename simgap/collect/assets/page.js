// The server holds all state. This page shows the screen that it is sent, and repeats any request that got no answer.
"use strict";
const main = document.querySelector("main"), problem = document.getElementById("problem");
const find = (selector) => main.querySelector(selector);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let shown = null, screen = null, busy = false, watching = false, requests = 0;

// What is typed but not yet sent outlasts a reload.
const drafts = {
  get: (key) => { try { return sessionStorage.getItem(`${shown} ${key}`); } catch { return null; } },
  set: (key, value) => { try { sessionStorage.setItem(`${shown} ${key}`, value); } catch { /* Storage is blocked. */ } },
  clear: () => { try { sessionStorage.clear(); } catch { /* Storage is blocked. */ } },
};

async function request(path, body) {
  const headers = {"Content-Type": "application/json", "X-Visit": screen?.visit ?? ""};
  const options = body ? {method: "POST", headers, body: JSON.stringify(body)} : {headers};
  for (let tries = 0; ; tries++) {
    try {
      const response = await fetch(`api/${path}`, {...options, signal: AbortSignal.timeout(40_000)});
      if (response.status < 500) {
        const answer = response.ok ? {next: await response.json()} : {refusal: await response.text(), status: response.status};
        if (tries) problem.textContent = "";
        return answer;
      }
    } catch { /* No answer. Every request is safe to repeat. */ }
    problem.textContent = "The connection is down. Nothing is lost, and this page keeps trying.";
    await pause(Math.min(500 * 2 ** tries, 4000));
  }
}

async function act(name, body = {}, accepted = () => {}) {
  if (busy) return;
  busy = true;
  requests++;
  problem.textContent = "";
  const {next, refusal, status} = await request(name, {place: screen.place, ...body});
  if (next) accepted();
  const current = next ?? (status === 409 ? (await request("screen")).next : null);
  busy = false;
  requests++;
  if (current) show(current);
  if (refusal) problem.textContent = refusal;
}

async function watch() {
  if (watching) return;
  watching = true;
  while (!screen || screen.state === "waiting") {
    const before = requests, {next, refusal, status} = await request(screen ? "screen?wait=true" : "screen");
    // An action since then has a newer answer.
    if (next && before === requests) show(next);
    if (refusal) problem.textContent = refusal;
    if (status === 403) break;
    if (refusal) await pause(5000);
  }
  watching = false;
}

function fillQuestions(form, questions, required, submit) {
  form.querySelector(".fields").replaceChildren(...questions.map(({id, text, options}) => {
    const group = document.createElement("fieldset");
    group.appendChild(document.createElement("legend")).textContent = text;
    for (const value of options) {
      const input = Object.assign(document.createElement("input"), {type: "radio", name: `q-${id}`, value, required});
      input.checked = drafts.get(input.name) === value;
      input.onchange = () => drafts.set(input.name, value);
      group.appendChild(document.createElement("label")).append(input, value);
    }
    return group;
  }));
  form.onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name.slice(2), value])));
  };
}

function setUpActions(tools) {
  const dialog = find("#actions"), form = dialog.querySelector("form"), choice = find("#tool");
  choice.replaceChildren(...tools.map(({label, name}) => new Option(label, name)));
  choice.onchange = () => {
    const {about, fields} = tools[choice.selectedIndex];
    find("#about").textContent = about;
    form.querySelector(".inputs").replaceChildren(...fields.map(({id, label, required, options}) => {
      const input = Object.assign(document.createElement(options.length ? "select" : "input"), {name: `a-${id}`, required});
      if (options.length) input.append(...["", ...options].map((option) => new Option(option, option)));
      const row = document.createElement("label");
      row.append(required ? label : `${label} (optional)`, input);
      return row;
    }));
  };
  choice.onchange();
  // Enter does it from the list too, as it does from a text field.
  choice.onkeydown = (event) => {
    if (event.key === "Enter" && !choice.matches(":open")) {
      event.preventDefault();
      form.requestSubmit();
    }
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const answers = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name.slice(2), value]));
    dialog.close();
    act("tool", {turn: screen.calls, text: choice.value, answers});
  };
  Object.assign(find("#act"), {hidden: false, onclick: () => dialog.showModal()});
  find("#back").onclick = () => dialog.close();
}

const SET_UP = {
  consent({html}) {
    find(".prose").innerHTML = html;
    find("#agree").onclick = () => act("consent");
    find("#decline").onclick = () => show({screen: "notice", title: "Thank you", text: "Nothing about you was stored. You can close this page."});
  },
  questions({questions}) {
    fillQuestions(find("form"), questions, true, (answers) => act("questions", {answers}, drafts.clear));
  },
  notice({title, text}) {
    find("h1").textContent = title;
    find("p").textContent = text;
  },
  done({text, code, url}) {
    find("#why").textContent = text;
    find("#code").textContent = code;
    if (url) Object.assign(find("#return"), {href: url, hidden: false});
  },
  task({place, tasks, instruction, messages, tools}) {
    const text = find("#text"), dialog = find("#ending");
    if (tools) setUpActions(tools);
    find("h1").textContent = `Task ${place + 1} of ${tasks}`;
    find("#instruction").textContent = instruction;
    // It may have been sent just before the reload.
    const sent = messages.findLast((message) => message.text)?.text, draft = drafts.get("text") ?? "";
    text.value = draft.trim() === sent ? "" : draft;
    text.oninput = () => drafts.set("text", text.value);
    text.onkeydown = (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
        event.preventDefault();
        text.form.requestSubmit();
      }
    };
    text.form.onsubmit = (event) => {
      event.preventDefault();
      const words = text.value;
      if (screen.state !== "open" || !words.trim()) return;
      act("say", {turn: screen.turn, text: words}, () => {
        text.value = text.value.startsWith(words) ? text.value.slice(words.length) : text.value;
        drafts.set("text", text.value);
      });
    };
    find("#retry").onclick = () => act("retry");
    find("#skip").onclick = () => act("end");
    find("#end").onclick = () => dialog.showModal();
    find("#stay").onclick = () => dialog.close();
    find("#leave").onclick = () => {
      dialog.close();
      act("end");
    };
  },
};

function updateTask({messages, state, turn, ending, questions}, before) {
  const log = find("#log"), scroll = find("#scroll"), after = find("#after");
  for (const {html, text, action, result} of messages.slice(log.children.length)) {
    const message = log.appendChild(document.createElement("div"));
    const [className, ariaLabel] = action ? ["message action", "Your action"] : html === undefined ? ["message mine", "You"] : ["message", "Agent"];
    Object.assign(message, {className, role: "article", ariaLabel});
    // The server has rendered the agent's Markdown, with all HTML, links and images left as text.
    if (html !== undefined) message.innerHTML = html;
    else if (action) message.append(Object.assign(document.createElement("strong"), {textContent: `${action}\n`}), result);
    else message.textContent = text;
    if (action) scroll.scrollTop = message.offsetTop - 8;
  }
  find("#waiting").textContent = state === "waiting" ? "The agent is writing…" : "";
  find("#failed").hidden = state !== "failed";
  find("#compose").hidden = state === "over";
  find("#send").disabled = find("#act").disabled = state !== "open";
  find("#end").disabled = state !== "open" || turn === 0;
  if (state === before) return;
  // To the top of a long reply, so that it is read from its start.
  scroll.scrollTop = state === "failed" ? scroll.scrollHeight : log.lastChild.offsetTop - 8;
  if (state === "over") {
    after.hidden = false;
    after.querySelector("h2").textContent = ending;
    after.querySelector("p").hidden = !questions.length;
    fillQuestions(after, questions, false, (answers) => act("next", {answers}, drafts.clear));
    scroll.scrollTop = log.lastChild.offsetTop - 8;
    after.querySelector("h2").focus();
  } else if (before) {
    find(state === "failed" ? "#retry" : "#text").focus();
  }
}

function show(next) {
  const key = `${next.screen} ${next.place ?? ""}`, before = key === shown ? screen.state : undefined, fresh = key !== shown;
  [shown, screen] = [key, next];
  if (fresh) {
    main.replaceChildren(document.getElementById(next.screen).content.cloneNode(true));
    SET_UP[next.screen](next);
    find("h1").focus();
  }
  if (next.synthetic) document.getElementById("synthetic").hidden = false;
  if (next.screen === "task") updateTask(next, before);
  if (next.state === "waiting") watch();
}

watch();
