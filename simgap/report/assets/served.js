// `simgap view` as the source of the pages. `held.js` gives the same from the report's file.
function servedSource() {
  const token = new URLSearchParams(location.search).get("token");
  let storing = Promise.resolve();

  async function ask(path, asked = [], options = {}) {
    const response = await fetch(`api/${path}?${new URLSearchParams([...asked, ["token", token]])}`, options).catch(() => {
      throw new Error("The viewer does not answer. Start it again with `simgap view`, and open its new address.");
    });
    if (response.ok) return response.json();
    // The warehouse was built again. The address keeps the reader's place.
    if (response.status === 409) storing.then(() => location.reload());
    throw new Error(`Not done: ${await response.text()}`);
  }

  return {
    data: () => ask("data"),
    rowsWith: (word) => ask("search", [["snapshot", data.snapshot], ["word", word]]),
    excerpts: (rows, word) => ask("excerpts", [["snapshot", data.snapshot], ["word", word], ...rows.map((row) => ["row", row])]),
    episodes: (rows) => ask("episodes", rows.map((row) => ["id", ids[row]])),
    // One after another, so that the last key pressed is the one that stands.
    label(given) {
      const options = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(given), keepalive: true};
      const stored = storing.then(() => ask("label", [], options));
      storing = stored.catch(() => {});
      return stored;
    },
  };
}
