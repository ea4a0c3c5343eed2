// The view is in the address, after its #, so that it can be shared, reloaded and gone back to.
const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
// What each link does to the view. Null takes a part out.
const changes = new WeakMap();
let drawView = () => {};

function addressWith(change, view = readAddress()) {
  return `#${new URLSearchParams(Object.entries({...view, ...change}).filter(([, value]) => known(value) && value !== ""))}`;
}

function link(text, change, more = {}) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(change);
  };
  const node = element("a", {href: addressWith(change), className: "within", key: JSON.stringify(change), onclick, ...more}, text);
  changes.set(node, change);
  return node;
}

// With `replace`, Back skips this step. A change that names a section goes there.
function go(change, {replace = false} = {}) {
  const address = addressWith(change);
  rememberPlace();
  if (replace || address === location.hash) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  const drawn = draw();
  if (change.section) jumpTo(change.section);
  return drawn;
}

function draw() {
  const view = readAddress(), drawn = drawView(view);
  for (const node of document.querySelectorAll("a.within")) node.href = addressWith(changes.get(node), view);
  return drawn;
}

function jumpTo(id) {
  byId(id)?.scrollIntoView();
  byId(id)?.focus({preventScroll: true});
}

function rememberPlace() {
  history.replaceState({top: scrollY, opened: [...opened]}, "");
}

// `drawer` is given the view now, and whenever it changes.
function followAddress(drawer) {
  const arrive = async () => {
    const {state} = history, {section} = readAddress();
    for (const key of state?.opened ?? []) opened.add(key);
    await draw();
    if (state) scrollTo(0, state.top);
    else if (section) byId(section)?.scrollIntoView();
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
