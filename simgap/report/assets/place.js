// Drawing the page again without moving the reader: the same thing has the focus, at the same height on the screen.
function keepingPlace(redraw) {
  const nameOf = (node) => `${node.closest("section")?.id} ${node.dataset.key ?? ""}`;
  const all = (selector) => [...byId("sections").querySelectorAll(selector)];
  const find = (name) => all("section, [data-key]").find((node) => nameOf(node) === name && node.offsetParent);
  const topOf = (node) => node.getBoundingClientRect().top;

  const focused = document.activeElement, line = byId("choice").getBoundingClientRect().bottom;
  const focusName = byId("sections").contains(focused) && nameOf(focused);
  const marks = all("section, figure").filter((node) => node.offsetParent).map((node) => ({name: nameOf(node), top: topOf(node)}));
  // What is in use if it is on the screen, or else whatever starts nearest to the top.
  marks.sort((a, b) => Math.abs(a.top - line) - Math.abs(b.top - line));
  if (focusName && topOf(focused) > line && topOf(focused) < innerHeight) marks.unshift({name: focusName, top: topOf(focused)});
  const isScrolled = topOf(byId("sections")) < line - 1;

  redraw();
  if (focusName && !focused.isConnected) find(focusName)?.focus({preventScroll: true});
  const mark = isScrolled && marks.find(({name}) => find(name));
  if (mark) scrollBy(0, topOf(find(mark.name)) - mark.top);
}
