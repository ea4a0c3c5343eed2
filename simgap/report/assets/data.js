// The data that the file carries, and ways to read a mart's row.
const data = JSON.parse(byId("data").textContent);
const asRows = ([columns, ...rows]) => rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, row[at]])));
const tables = Object.fromEntries(Object.entries(data.tables).map(([name, columns]) => [name, asRows(columns)]));

const CROSSED = " × ";
const needsBoth = (what, choice) => missing(`${what} needs people and a simulator on the same tasks. ` + (known(choice.simulator)
  ? "Add transcripts with `simgap ingest FILE --human --agent NAME`, or gather some with `simgap collect`."
  : "Add a simulator to study.toml, then `simgap run`."));

const estimate = (row, name, prefix = "") => ({value: row[name], low: row[`${prefix}ci_low`], high: row[`${prefix}ci_high`]});
const everyone = (row) => row.attribute === "all";
const groupOf = (row) => `${row.attribute}: ${row.group_name}`;
const inOrder = (rows, column, order) => order.flatMap((name) => rows.filter((row) => row[column] === name));

// The change of view that lists these episodes, and no others.
const behind = (filters) => ({...NO_FILTERS, section: "episodes", ...filters});
const ofUser = (simulator) => (simulator === null ? {user: "people"} : {user: "simulator", simulator});
