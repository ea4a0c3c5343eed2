// Messages and calls, laid out for reading. Nothing in them becomes a link, an image or markup.
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\],:]|[^\s{}[\],:"]+/g;

function isJson(text) {
  try {
    return /^\s*[{[]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

// Token by token, because parsing would round a long number and write 1.0 as 1.
function indented(text) {
  if (!isJson(text)) return text;
  let depth = 0;
  const line = (by) => `\n${"  ".repeat((depth += by))}`;
  return text.match(JSON_TOKEN).map((token, at, all) => {
    if (token === "{" || token === "[") return "}]".includes(all[at + 1]) ? token : token + line(1);
    if (token === "}" || token === "]") return "{[".includes(all[at - 1]) ? token : line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token;
  }).join("");
}

// Each argument of a call, as text that is the same whatever the spaces and the order of keys.
function argumentsOf(text) {
  if (!isJson(text)) return new Map([["", text]]);
  const inOrder = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);
  const exact = JSON.parse(text.replace(JSON_TOKEN, (token) => (/^[-\d]/.test(token) ? `{"\\u0000": "${token}"}` : token)));
  return new Map(Object.entries(exact).map(([name, value]) => [name, JSON.stringify(value, inOrder)]));
}

const inline = (text) => text.split(/(`[^`\n]+`|\*\*(?=\S)[^\n]+?\*\*)/).map((part, at) =>
  (at % 2 === 0 ? part : part[0] === "`" ? element("code", {}, part.slice(1, -1)) : strong(part.slice(2, -2))));

// The Markdown that agents write: headings, lists, bold, code and tables. All else stays as it was typed.
function markdown(text) {
  return text.split(/^(```[^\n]*\n[^]*?\n```$|\|.*\|\n\|[-:| ]+\|(?:\n\|.*\|)+$)\n?/m).map((block, at) => {
    if (at % 2 === 0) return inline(block.replace(/^#{1,6} +(?:\*\*)?(.+?)(?:\*\*)?$/gm, "**$1**").replace(/^( *)[-*] /gm, "$1• "));
    if (block[0] === "`") return element("pre", {}, block.slice(block.indexOf("\n") + 1, -4));
    const [header, , ...rows] = block.split("\n").map((row) => row.slice(1, -1).split("|").map((one) => inline(one.trim())));
    return table(header, rows, {stacked: false});
  });
}

const patternOf = (terms) => new RegExp(`(${terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/['’]/g, "['’]")).join("|")})`, "iu");

// Marks these words wherever the element's text has them.
function markWords(node, terms) {
  if (!terms.length) return node;
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), pattern = patternOf(terms), texts = [];
  while (walker.nextNode()) if (pattern.test(walker.currentNode.data)) texts.push(walker.currentNode);
  for (const text of texts) text.replaceWith(...text.data.split(pattern).map((part, at) => (at % 2 ? element("mark", {}, part) : part)));
  return node;
}
