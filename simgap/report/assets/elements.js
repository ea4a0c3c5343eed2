// The data, and building blocks of the page. Text only ever enters as a text node.
const data = JSON.parse(document.getElementById("data").textContent);
const tables = Object.fromEntries(Object.entries(data.tables).map(([name, [columns, ...rows]]) =>
  [name, rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, row[at]])))]));

const known = (value) => value !== null && value !== undefined;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter((child) => known(child) && child !== false));
  return node;
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));
const paragraph = (text, className = "") => element("p", {className}, withCode(text));
const missing = (text) => paragraph(text, "empty");
const link = (text, onclick) => element("button", {type: "button", onclick}, text);
const side = (...figures) => element("div", {className: "figures"}, figures);
const distinct = (rows, column) => [...new Set(rows.map((row) => row[column]))];
const words = (name) => name.replaceAll("_", " ");

const percent = (value) => (known(value) ? `${(100 * value).toFixed(1)}%` : "–");
const points = (value) => (known(value) ? `${value > 0 ? "+" : ""}${(100 * value).toFixed(1)}` : "–");
const plain = (value) => (known(value) ? value.toFixed(1) : "–");
const dollars = (value) => (known(value) ? `$${value.toFixed(value > 0 && value < 0.1 ? 4 : 2)}` : "–");
const range = (low, high, write) => (known(low) ? `${write(low)} to ${write(high)}` : "");
const cell = (main, note) => [main, note ? element("small", {}, note) : null];

function table(header, rows, chosen = -1) {
  const line = (tag, cells, className = "") => element("tr", {className}, cells.map((one) => element(tag, {}, one)));
  return element("div", {className: "scroll", tabIndex: 0}, element("table", {},
    element("thead", {}, line("th", header)),
    element("tbody", {}, rows.map((row, at) => line("td", row, at === chosen ? "chosen" : "")))));
}
