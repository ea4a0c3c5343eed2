// The listed episodes as a file of JSON Lines, with all that the reader shows of them.
const MOST_DOWNLOADED = 10_000, READ_AT_ONCE = 200;

const readEpisodes = async (rows) => (await source.episodes(rows)).map((one, at) => ({...episodeAt(rows[at]), ...one}));

function asLine({row, messages, calls, user_faults: _, ...rest}) {
  const turns = turnsOf({messages, calls}).map(({position, speaker, text, name, given}) => ({position, speaker, text, name, arguments: given}));
  return `${JSON.stringify({...rest, turns})}\n`;
}

function downloadButton(rows) {
  if (rows.length > MOST_DOWNLOADED) return element("span", {className: "quiet"}, `Up to ${whole(MOST_DOWNLOADED)} can be downloaded.`);
  const text = `Download ${whole(rows.length)}`, node = button(text, async () => {
    const lines = [];
    node.disabled = true;
    try {
      for (let at = 0; at < rows.length; at += READ_AT_ONCE) {
        fill(node, `Reading ${whole(at)} of ${whole(rows.length)}…`);
        lines.push(new Blob((await readEpisodes(rows.slice(at, at + READ_AT_ONCE))).map(asLine)));
      }
      const href = URL.createObjectURL(new Blob(lines, {type: "application/jsonl"}));
      element("a", {href, download: `${data.build.synthetic ? "synthetic-" : ""}episodes.jsonl`}).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      byId("found").append(missing(error.message));
    }
    fill(node, text);
    node.disabled = false;
  }, {id: "download"});
  return node;
}
