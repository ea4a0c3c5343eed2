// Two transcripts side by side: which turns go together, and where their calls first differ.
function differingArguments(a, b) {
  const [ours, theirs] = [a, b].map((call) => (call.read ??= argumentsOf(call.given)));
  return [...new Set([...ours.keys(), ...theirs.keys()])].filter((name) => ours.get(name) !== theirs.get(name));
}

// Pairs of turns, with null where one side has none. Calls count most, so that the talk between them falls into place.
function aligned(left, right) {
  const worth = (a, b) => (a.speaker !== b.speaker ? -1 : a.kind !== "call" ? 1 + (a.text === b.text) : a.name !== b.name ? 1 : 4 + 2 * (a.given === b.given));
  const best = Array.from({length: left.length + 1}, () => new Uint16Array(right.length + 1)), pairs = [];
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) best[i][j] = Math.max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + worth(left[i], right[j]));
  }
  for (let i = 0, j = 0; i < left.length || j < right.length;) {
    if (left[i] && right[j] && best[i][j] === best[i + 1][j + 1] + worth(left[i], right[j])) pairs.push([left[i++], right[j++]]);
    else pairs.push(left[i] && best[i][j] === best[i + 1][j] ? [left[i++], null] : [null, right[j++]]);
  }
  return pairs;
}

// Marks the first calls that differ among these turns, and says how.
function firstDifference(episodes, turns) {
  const [ours, theirs] = turns.map((all) => all.filter((turn) => turn.kind === "call"));
  const isSame = (a, b) => a && b && a.name === b.name && a.speaker === b.speaker && !differingArguments(a, b).length;
  const at = (ours.length > theirs.length ? ours : theirs).findIndex((_, number) => !isSame(ours[number], theirs[number]));
  if (at < 0) {
    const isCut = episodes.some((one) => one.omitted.calls) || ours.some((call) => /… \[[\d,]+ more characters\]$/.test(call.given));
    return strong(!ours.length ? "Neither makes a call." : `The calls are identical${isCut ? ", as far as they are shown" : ""}.`);
  }
  const [a, b] = [ours[at], theirs[at]], names = a && b && a.name === b.name ? differingArguments(a, b) : [];
  for (const call of nodes(a, b)) call.differing = names;
  const made = (call, side) => (call ? [element("code", {}, call.name), " at ", turnLink(side, call.position)] : "no more calls");
  return [strong(`The calls first differ at call ${at + 1}${names.some(Boolean) ? `, in ${names.join(", ")}` : ""}. `), "A has ", made(a, ""), ", and B has ", made(b, "b"), "."];
}

// One episode, or two in columns.
function episodesView(episodes, terms) {
  const sides = ["", "b"], turns = episodes.map(turnsOf), isPair = episodes.length > 1;
  const row = (className, cells) => element("div", {className: `sides ${className}`}, cells.map((content) => element("div", {}, content)));
  const parts = episodes.map((one, at) => partsOfEpisode(one, sides[at])), drawers = episodes.map((one, at) => turnDrawer(one, sides[at], terms));
  const difference = isPair && element("p", {className: "difference"}, firstDifference(episodes, turns));
  return [
    difference,
    parts[0].map(([name, title], at) => {
      const cells = parts.map((all) => nodes(all[at][2]));
      // What both share is said once.
      const isShared = name === "instruction" && isPair && episodes[0].task.instruction === episodes[1].task.instruction;
      return cells.flat().length > 0 && [title && element("h3", {}, title), row(isShared ? `${name} shared` : name, isShared ? cells.slice(1) : cells)];
    }),
    element("h3", {}, "Transcript"),
    element("div", {className: "transcript"},
      (isPair ? aligned(...turns) : turns[0].map((turn) => [turn])).map((pair) => row("", pair.map((turn, at) => turn && drawers[at](turn))))),
    row("", episodes.map(leftOutOf)),
  ];
}
