// A task's screen: the instruction, the conversation and the box to write in.
import {setUpActions} from "./actions.js";
import {appendLines, setDirections} from "./direction.js";
import {drafts} from "./drafts.js";

const find = (selector) => document.querySelector(selector);
const SHORT_PIXELS = 480;
const FAILED = "The agent could not answer. That is not your fault, and your message is saved.";
const SLOW = "The agent is taking longer than usual. That is not your fault, and your message is saved. You can also keep waiting.";
let screen = null, follows = true, foldedForRoom = false;

// Safari leaves the page its full height under the keyboard, and only the visual viewport shrinks.
function fit() {
  const height = Math.round(visualViewport.height * visualViewport.scale), isShort = height <= SHORT_PIXELS;
  const changed = isShort !== document.body.classList.contains("short"), details = find(".task details");
  document.body.style.setProperty("--height", `${height}px`);
  document.body.classList.toggle("short", isShort);
  if (!details) return;
  if (changed) [details.open, foldedForRoom] = isShort ? [false, details.open] : [details.open || foldedForRoom, false];
  if (visualViewport.scale === 1) scrollTo(0, 0);
  find("dialog :focus")?.scrollIntoView({block: "nearest"});
}
visualViewport.addEventListener("resize", fit);
fit();

// To the top of a long reply, so that it is read from its start.
function showLatest() {
  const scroll = find("#scroll"), last = find("#log").lastChild;
  scroll.scrollTop = ["waiting", "failed"].includes(screen.state) || !last ? scroll.scrollHeight : last.offsetTop - 8;
}

// Whether it is their last message, which a reload kept this page from hearing had arrived.
function wasSent(draft, {place, turn, messages}) {
  return draft.place === place && draft.sentAt < turn && messages.findLast((one) => one.text)?.text === draft.text.trim();
}

// For every new screen. A message that has no box to go back into is shown apart.
export function keepMessage(next) {
  const draft = drafts.get("message"), isTask = next.screen === "task";
  if (!draft) return;
  if (isTask && wasSent(draft, next)) {
    drafts.set("message", undefined);
    if (find("#text")?.value === draft.text) find("#text").value = "";
  } else if (!isTask || next.place !== draft.place || next.state === "over") {
    // It was on its way when the page was reloaded, and its task is no longer there to look at.
    if (draft.sentAt !== undefined && next.place !== draft.place) drafts.set("isUnsure", true);
    drafts.strand("message", draft.text);
  }
}

export function setUpChat({place, tasks, instruction, tools}, act) {
  const text = find("#text"), dialog = find("#ending"), scroll = find("#scroll");
  if (tools) setUpActions(tools, (name, answers, accepted) => act("tool", () => ({turn: screen.calls, text: name, answers}), accepted));
  find("h1").textContent = `Task ${place + 1} of ${tasks}`;
  appendLines(find("#instruction"), instruction);
  foldedForRoom = document.body.classList.contains("short");
  find("details").open = !foldedForRoom;
  // Someone who has scrolled back to read an id keeps their place when the keyboard opens.
  scroll.onscroll = () => { follows = (find("#log").lastChild?.offsetTop ?? 0) < scroll.scrollTop + scroll.clientHeight; };
  new ResizeObserver(() => scroll.isConnected && follows && screen.state !== "over" && showLatest()).observe(scroll);

  text.value = drafts.get("message")?.text ?? "";
  text.oninput = () => drafts.set("message", {place, text: text.value});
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
    drafts.set("message", {place, text: words, sentAt: screen.turn});
    act("say", {turn: screen.turn, text: words}, () => {
      text.value = text.value.startsWith(words) ? text.value.slice(words.length) : text.value;
      text.oninput();
    }, text.oninput);
  };
  find("#retry").onclick = () => act("retry");
  find("#skip").onclick = () => act("skip");
  find("#end").onclick = () => dialog.showModal();
  find("#stay").onclick = () => dialog.close();
  find("#leave").onclick = () => {
    dialog.close();
    act("end");
  };
}

function messageOf({html, text, action, result}) {
  const [kind, ariaLabel] = action ? ["action", "Your action"] : html === undefined ? ["mine", "You"] : ["agent", "Agent"];
  const message = Object.assign(document.createElement("div"), {className: `message ${kind}`, role: "article", ariaLabel});
  if (kind === "agent") {
    // The server has rendered the agent's Markdown, with all HTML, links and images left as text.
    message.innerHTML = html;
    setDirections(message);
    return message;
  }
  if (action) appendLines(message.appendChild(document.createElement("strong")), action);
  appendLines(message, action ? result : text);
  return message;
}

// `before` is this task's last screen, if there was one.
export function updateChat(next, before) {
  const {messages, state, slow, turn} = screen = next, log = find("#log"), added = messages.slice(log.children.length);
  const changed = state !== before?.state || slow !== before?.slow;
  log.append(...added.map(messageOf));
  find("#compose").hidden = state === "over";
  find("#send").disabled = find("#act").disabled = state !== "open";
  find("#end").disabled = state !== "open" || turn === 0;
  if (changed) {
    find("#waiting").textContent = state === "waiting" ? "The agent is writing…" : "";
    find("#failed").hidden = state !== "failed";
    find("#failed p").textContent = state !== "failed" ? "" : slow ? SLOW : FAILED;
  }
  if (changed || added.length) {
    follows = true;
    showLatest();
  }
  if (!changed || !before || state === "over") return;
  // Not to Try again while they may be typing: their next key would press it.
  find(state === "failed" && !slow && !find("#text").value ? "#retry" : "#text").focus();
}
