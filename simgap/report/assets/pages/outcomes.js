// How people's conversations went, by tag, group and day.
const MOST_OUTCOME_ROWS = 30;

const outcomesPage = (choice) => [findingsBlock("How did it go, and for whom?", choice.findings("outcomes"), choice, 12), outcomeFigures(choice)];

function outcomeFigures(choice) {
  const all = choice.rows("outcomes");
  return distinct(all, "outcome").map((outcome) => {
    const own = all.filter((row) => row.outcome === outcome), {is_rate: isRate, lower_is_better: isLower, mean} = own.find((row) => row.kind === "all");
    const write = isRate ? percent : hundredths, parts = own.filter((row) => row.kind !== "all");
    return side(...distinct(parts, "dimension").map((dimension) => {
      const rows = parts.filter((row) => row.dimension === dimension), isByDay = rows[0].kind === "day";
      const shown = isByDay ? rows.slice(-MOST_OUTCOME_ROWS) : rows.sort((a, b) => (a.mean - b.mean) * (isLower ? -1 : 1)).slice(0, MOST_OUTCOME_ROWS);
      const cut = shown.length < rows.length ? ` These are the ${isByDay ? "latest" : "worst"} ${shown.length} of ${whole(rows.length)}.` : "";
      const part = (row) => (isByDay ? {day: row.group_name} : {[row.kind === "tag" ? "tag" : "group"]: `${dimension}: ${row.group_name}`});
      const to = (row) => behind({user: PEOPLE, went: outcome, ...part(row)});
      return figure({
        title: `People's ${outcome}, by ${dimension}`, mart: "marts.outcomes", write,
        note: `The line is everyone's. Among many, one will stand out by chance: the findings say which are beyond noise.${cut}`,
        rows: shown.map((row) => ({label: row.group_name, lane: 0, to: to(row), ...estimate(row, "mean")})),
        spec: (drawn) => intervals(drawn, outcome, write, {isOrdered: true, under: [rule({x: at(mean)})]}),
      });
    }));
  });
}
