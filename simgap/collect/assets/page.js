// The server holds all state. This page shows the screen that it is sent, and repeats any request that got no answer.
import {keepMessage, setUpChat, updateChat} from "./chat.js";
import {shieldLastTap} from "./double_tap.js";
import {setDirections} from "./direction.js";
import {drafts} from "./drafts.js";

const main = document.querySelector("main"), find = (selector) => document.querySelector(selector), problem = find("#problem");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const SHARED = {screen: "shared"}, AGAIN = {screen: "again"};
let shown = null, screen = null, busy = false, watching = false, requests = 0, lastAction = Promise.resolve();
const pending = new Set();

// Answers with `next`, a screen, or with `refusal`, words for the participant.
async function request(path, body) {
  // Whose page this is stays with its entry in the history: a reload keeps it, and opening a link does not.
  const headers = {"Content-Type": "application/json", "X-Visit": history.state?.visit ?? "unknown"};
  const options = body ? {method: "POST", headers, body: JSON.stringify(body)} : {headers};
  for (let tries = 0; ; tries++) {
    try {
      const response = await fetch(`api/${path}`, {...options, signal: AbortSignal.timeout(40_000)});
      if (response.status < 500) {
        const answer = await answerIn(response);
        if (tries) problem.textContent = "";
        return answer;
      }
    } catch { /* No answer. Every request is safe to repeat. */ }
    problem.textContent = "The study is not answering. Please keep this page open: it keeps trying.";
    await pause(Math.min(500 * 2 ** tries, 4000));
  }
}

async function answerIn(response) {
  const {ok, status, headers} = response;
  if (ok) return {next: await response.json()};
  if (headers.has("X-Shared")) return {next: SHARED, status};
  // A proxy refuses with a page of HTML.
  const isOurs = headers.get("Content-Type")?.startsWith("text/plain");
  return {refusal: isOurs ? await response.text() : `That was refused (error ${status}). Please try again.`, status};
}

// Actions go one after another, and a second press of the same button is not another. A `body` that is a function is
// asked for when its turn comes.
function act(name, body = {}, accepted = () => {}, refused = () => {}) {
  const {place} = screen, key = typeof body === "function" ? body : JSON.stringify([name, place, body]);
  if (pending.has(key)) return;
  pending.add(key);
  problem.textContent = "";
  const go = () => send(name, {place, ...(typeof body === "function" ? body() : body)}, accepted, refused);
  lastAction = lastAction.then(go, go).finally(() => pending.delete(key));
}

async function send(name, body, accepted, refused) {
  busy = true;
  requests++;
  let {next, refusal, status} = await request(name, body);
  if (status) refused();
  else accepted();
  // A refusal often means that this page is out of date.
  if (refusal && status !== 429 && name !== "switch") ({next} = await request("screen"));
  busy = false;
  requests++;
  if (next) show(next);
  if (refusal && !next?.erased) problem.textContent = refusal;
}

async function watch() {
  if (watching) return;
  watching = true;
  while (!screen || screen.state === "waiting" || screen.slow) {
    if (screen?.slow) await pause(1000);
    const before = requests, {next, refusal, status} = await request(screen ? "screen?wait=true" : "screen");
    // An action since then has a newer answer.
    if (next && before === requests) show(next);
    if (refusal) problem.textContent = refusal;
    if (status === 403) break;
    if (refusal) await pause(5000);
  }
  watching = false;
}

// A tab that comes back into view must not go on showing someone who has left this browser, or was erased.
async function check() {
  if (document.hidden || busy || !screen || screen === SHARED || screen === AGAIN) return;
  const before = screen, {next} = await request("screen");
  if (next && !busy && before === screen && (next === SHARED || next.erased || keyOf(next) === shown)) show(next);
}

function fillQuestions(form, questions, required, action) {
  const key = shown, answers = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name.slice(2), value]));
  const remember = (isSent) => {
    const given = answers(), text = questions.filter(({id}) => id in given).map(({id, text}) => `${text} ${given[id]}`);
    drafts.set("answers", {key, given, text: text.join("\n"), isSent});
  };
  form.querySelector(".fields").replaceChildren(...questions.map(({id, text, options}) => {
    const group = document.createElement("fieldset");
    group.appendChild(document.createElement("legend")).textContent = text;
    for (const value of options) {
      const input = Object.assign(document.createElement("input"), {type: "radio", name: `q-${id}`, value, required});
      input.checked = drafts.get("answers")?.given[id] === value;
      const words = Object.assign(document.createElement("span"), {textContent: value});
      group.appendChild(document.createElement("label")).append(input, words);
    }
    setDirections(group);
    return group;
  }));
  form.onchange = () => remember(false);
  form.onsubmit = (event) => {
    event.preventDefault();
    remember(true);
    act(action, {answers: answers()}, () => drafts.set("answers", undefined), () => remember(false));
  };
}

// Answers whose form is gone are shown apart, unless they were sent just before a reload.
function keepAnswers(key) {
  const draft = drafts.get("answers");
  if (draft && draft.key !== key) drafts.strand("answers", draft.isSent ? "" : draft.text);
}

function showEnd({title, text, code, url}) {
  if (title) find("h1").textContent = title;
  find("#why").textContent = text;
  find("#code").textContent = code;
  find("#code").parentElement.hidden = !code;
  if (url) Object.assign(find("#return"), {href: url, hidden: false});
}

const SET_UP = {
  shared() {
    find("main form").onsubmit = (event) => {
      event.preventDefault();
      act("switch", {text: find("#own-code").value});
    };
    find("#anew").onclick = () => act("switch");
  },
  again() {
    find("#same").onclick = () => {
      history.replaceState(null, "", "./");
      screen = null;
      watch();
    };
    find("#anew").onclick = () => act("switch");
  },
  consent({html, version}) {
    find(".prose").innerHTML = html;
    setDirections(find(".prose"));
    find("#agree").onclick = () => act("consent", {text: version});
    find("#decline").onclick = () => act("decline");
  },
  questions: ({questions}) => fillQuestions(find("main form"), questions, true, "questions"),
  notice: showEnd,
  done: showEnd,
  task: (next) => setUpChat(next, act),
};

function showSurvey({ending, questions}) {
  const after = find("#after");
  after.hidden = false;
  shieldLastTap();
  after.querySelector("h2").textContent = ending;
  after.querySelector("p").hidden = !questions.length;
  fillQuestions(after, questions, false, "next");
  after.querySelector("h2").focus();
}

// What, if it changes, makes it another screen.
function keyOf({visit, screen, place, version, text, questions}) {
  return JSON.stringify([visit, screen, place, version, text, screen === "questions" && questions]);
}

function show(sent) {
  const next = location.hash && sent.participant_code ? AGAIN : sent, isNobodys = next === SHARED || next === AGAIN;
  const key = keyOf(next), before = key === shown ? screen : null;
  [shown, screen] = [key, next];
  if (next !== AGAIN && (location.hash || (!isNobodys && history.state?.visit !== next.visit))) {
    history.replaceState({visit: next.visit}, "", "./");
  }
  if (!isNobodys) {
    if (next.erased) drafts.clear();
    drafts.belongTo(next.visit);
    keepMessage(next);
    keepAnswers(key);
  }
  find("#kept").value = isNobodys ? "" : drafts.get("unsent") ?? "";
  find("#unsent label").textContent = drafts.get("isUnsure") ? "This may not have been stored" : "This was not stored";
  find("#unsent").hidden = !find("#kept").value;
  find("#participant").textContent = next.participant_code ?? "";
  find("footer").hidden = !next.participant_code;
  if (next.synthetic) find("#synthetic").hidden = false;
  if (!before) {
    problem.textContent = "";
    main.replaceChildren(document.getElementById(next.screen).content.cloneNode(true));
    SET_UP[next.screen](next);
    shieldLastTap();
    find("h1").focus();
  }
  if (next.screen === "task") updateChat(next, before);
  if (next.state === "over" && before?.state !== "over") showSurvey(next);
  if (next.state === "waiting" || next.slow) watch();
}

find("#dismiss").onclick = () => {
  for (const name of ["unsent", "isUnsure"]) drafts.set(name, undefined);
  find("#unsent").hidden = true;
  find("h1").focus();
};
document.addEventListener("visibilitychange", check);
addEventListener("focus", check);
addEventListener("pageshow", check);
watch();
