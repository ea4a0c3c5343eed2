// Building blocks of a page. Text only ever enters as a text node.
const known = (value) => value !== null && value !== undefined;
const distinct = (rows, column) => [...new Set(rows.map((row) => row[column]))];
const byId = (id) => document.getElementById(id);
const isNarrow = () => innerWidth <= 640;

const nodes = (...children) => children.flat(Infinity).filter((child) => known(child) && child !== false && child !== "");
const fill = (node, ...children) => node.replaceChildren(...nodes(children));

function element(tag, properties, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    // As a property, a handler that returned false would cancel the key that was pressed.
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node[name] = value;
  }
  node.append(...nodes(children));
  return node;
}

// A command breaks between its words, and never after the dashes of a flag.
const command = (text) => element("code", {}, between(text.split(" ").map((word) => element("span", {}, word)), " "));
const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? command(part) : part));
const paragraph = (text, className = "") => element("p", {className}, withCode(text));
const missing = (text) => paragraph(text, "empty");
const strong = (text) => element("strong", {}, text);
const tag = (text, kind = "") => element("span", {className: `tag ${kind}`}, text);
const button = (text, onclick, more = {}) => element("button", {type: "button", onclick, ...more}, text);
const cell = (main, note) => [main, note ? element("small", {}, note) : null];
const between = (parts, separator) => nodes(parts).flatMap((part, at) => (at ? [separator, part] : [part]));
// JSON, a call or a task's id without spaces may break at its punctuation, so that it need not break inside a word.
const breakable = (text) => text.replace(/[,:](?=["{[])|[|(\]](?=\w)|\w(?=\[)/g, "$&\0").split("\0").flatMap((part, at) => (at ? [element("wbr", {}), part] : [part]));

// On a phone, a table that is `stacked` shows each row as a card, so that no column is out of sight.
function table(header, rows, {stacked = header.length > 3} = {}) {
  const labelled = (content, column) => {
    const node = element("td", {}, element("div", {}, content));
    node.dataset.label = header[column];
    return node;
  };
  return element("div", {className: "scroll"}, element("table", {className: stacked ? "stacked" : ""},
    element("thead", {}, element("tr", {}, header.map((name) => element("th", {scope: "col"}, name)))),
    element("tbody", {}, rows.map((row) => element("tr", {}, row.map(labelled))))));
}

// The keys of the <details> that the reader has opened, which stay open when they are drawn again.
const opened = new Set();

function disclosure(key, summary, ...children) {
  const ontoggle = ({target}) => target.isConnected && (target.open ? opened.add(key) : opened.delete(key));
  return element("details", {open: opened.has(key), ontoggle}, element("summary", {}, summary), children);
}
