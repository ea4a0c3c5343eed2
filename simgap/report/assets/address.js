// The view is in the address, after its #, so that it can be shared, reloaded and gone back to.
// A filter may be given several times, and is read as a list.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries([...given].map(([name, value]) => [name, name in NO_FILTERS && !["q", "page", "queue"].includes(name) ? given.getAll(name) : value]));
}
// What each link does to the view. Null takes a part out.
const changes = new WeakMap();
let drawView = () => {};

function addressWith(change, view = readAddress()) {
  const parts = Object.entries({...view, ...change}).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return `#${new URLSearchParams(parts.filter(([, value]) => known(value) && value !== ""))}`;
}

function link(text, change, {className = "", ...more} = {}) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(change);
  };
  const node = element("a", {href: addressWith(change), className: `within ${className}`, onclick, ...more}, text);
  changes.set(node, change);
  return node;
}

// With `replace`, Back skips this step. A change that names a page or a heading goes there.
function go(change, {replace = false} = {}) {
  const address = addressWith(change);
  rememberPlace();
  if (replace || address === location.hash) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  const drawn = draw();
  if (change.at) jumpTo(byId(change.at));
  else if (change.section) {
    scrollTo(0, 0);
    byId("page").focus({preventScroll: true});
  }
  return drawn;
}

function draw() {
  const view = readAddress(), drawn = drawView(view);
  for (const node of document.querySelectorAll("a.within")) node.href = addressWith(changes.get(node), view);
  return drawn;
}

function jumpTo(node, block = "start") {
  node?.scrollIntoView({block});
  node?.focus({preventScroll: true});
}

// A heading that is a link to itself.
function heading(title, ...more) {
  const id = `at-${title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-").replace(/-$/, "")}`;
  return element("h3", {id, tabIndex: -1}, link(title, {at: id}, {className: "anchor"}), more);
}

function rememberPlace() {
  history.replaceState({top: scrollY, opened: [...opened]}, "");
}

// `drawer` is given the view now, and whenever it changes.
function followAddress(drawer) {
  const arrive = async () => {
    const {state} = history, {at} = readAddress();
    for (const key of state?.opened ?? []) opened.add(key);
    await draw();
    if (state) scrollTo(0, state.top);
    else if (at) byId(at)?.scrollIntoView();
  };
  let resting;
  drawView = drawer;
  history.scrollRestoration = "manual";
  addEventListener("popstate", arrive);
  addEventListener("beforeunload", rememberPlace);
  addEventListener("scroll", () => {
    clearTimeout(resting);
    resting = setTimeout(rememberPlace, 200);
  });
  arrive();
}
