// The report's file as the source of the pages. `served.js` gives the same from `simgap view`.
function heldSource(held) {
  const textsOf = ({messages, calls}) => [...messages.map(([, , text]) => text), ...calls.map(([, name, given]) => `${name} ${given}`)];
  const excerptOf = (one, pattern) => {
    const text = (pattern ? textsOf(one).find((said) => pattern.test(said)) : one.messages.find(([, role]) => role === "user")?.[2]) ?? "";
    const start = pattern ? Math.max(0, text.search(pattern) - 50) : 0;
    return `${start ? "…" : ""}${text.slice(start, start + 160)}${text.length > start + 160 ? "…" : ""}`;
  };
  return {
    data: () => held,
    rowsWith(word) {
      const pattern = patternOf([word]);
      return held.episodes.flatMap((one, row) => (textsOf(one).some((text) => pattern.test(text)) ? [row] : []));
    },
    excerpts: (rows, word) => Object.fromEntries(rows.map((row) => [row, excerptOf(held.episodes[row], word && patternOf([word]))])),
    episodes: (rows) => rows.map((row) => ({...held.episodes[row], task: held.tasks[held.episodes[row].task]})),
  };
}
