// The page: the list, and the reader over it.
const source = {list: listServed, episode: readServed, extras: labelPanel};
const list = episodeList(source), showEpisode = episodeReader(source, list);

fill(byId("episodes"), list.node);
addEventListener("keydown", (event) => {
  labelByKey(event);
  if (event.key !== "/" || isTyping(event) || byId("reader").open) return;
  event.preventDefault();
  byId("search").focus();
});
followAddress((view) => Promise.all([list.show(view), showEpisode(view)]));
