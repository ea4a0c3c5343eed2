// What is typed or ticked but not yet stored. It outlasts a reload, and belongs to one person.
let state = {};
try { state = JSON.parse(sessionStorage.getItem("drafts")) ?? {}; } catch { /* Storage is blocked. */ }

function save() {
  try { sessionStorage.setItem("drafts", JSON.stringify(state)); } catch { /* Storage is blocked. */ }
}

export const drafts = {
  get: (name) => state[name],
  set(name, value) {
    state[name] = value;
    save();
  },
  clear() {
    state = {};
    save();
  },
  belongTo(visit) {
    if (state.visit !== visit) state = {visit};
    save();
  },
  // For a draft whose form is gone: it is shown, as text, until they dismiss it.
  strand(name, text) {
    if (text.trim()) state.unsent = [state.unsent, text].filter(Boolean).join("\n");
    this.set(name, undefined);
  },
};
