// Arabic, Hebrew and the like read from the right, while an id or a number in them reads from the left.
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const MARKS = /[\u202a-\u202e\u2066-\u2069]/;
const WORD = String.raw`[#$+]?[\p{sc=Latin}\d](?:[\p{sc=Latin}\d_.,:/@+-]*[\p{sc=Latin}\d%])?`;
const LATIN_RUN = new RegExp(`(${WORD}(?: ${WORD})*)`, "u");

// By its first word, unless most of the others are against that. `dir="auto"` goes by the first letter, which may be an
// order number's. Names say nothing of the language around them. What a person typed stays as their box showed it.
function directionOf(text, isTyped) {
  const isRightToLeft = (word) => RIGHT_TO_LEFT.test(word);
  const [first = "", ...rest] = text.split(/\s+/).filter((word) => isRightToLeft(word) || (/\p{L}/u.test(word) && !/[\d@_]/.test(word)));
  const words = [first, ...rest.filter((word) => isRightToLeft(word) || !/\p{Lu}/u.test(word))];
  const lead = 2 * words.filter(isRightToLeft).length - words.length;
  return (isRightToLeft(first) ? isTyped || lead >= 0 : lead > 0) ? "rtl" : "ltr";
}

// Left to itself, a browser shows 555-123-2002 in Arabic as 2002-123-555, and #W1 as W1#.
function isolateIds(block) {
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT), nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes.filter((one) => !one.parentElement.closest("bdi") && !MARKS.test(one.data))) {
    node.replaceWith(...node.data.split(LATIN_RUN).map((part, at) => (
      at % 2 && /\d/.test(part) ? Object.assign(document.createElement("bdi"), {dir: "ltr", textContent: part}) : part
    )));
  }
}

export function setDirections(root) {
  for (const block of root.querySelectorAll("p, h1, h2, h3, h4, h5, h6, ul, ol, table, th, td, legend, label, .line")) {
    block.dir = directionOf(block.textContent, root.matches(".mine"));
    if (block.dir === "rtl") isolateIds(block);
  }
}

// Plain text, each line in its own direction. Leading tabs become a small indent that wrapped lines keep.
export function appendLines(parent, text) {
  for (const line of text.split(/(?<=\n)/)) {
    const words = line.replace(/^\t+/, "");
    const span = Object.assign(document.createElement("span"), {className: "line", textContent: words});
    span.style.paddingInlineStart = `${Math.min(line.length - words.length, 4) * 0.6}em`;
    parent.append(span);
  }
  setDirections(parent);
}
