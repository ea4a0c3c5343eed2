// The pages' data, and ways to read a mart's row.
const isServed = !byId("data");
const source = isServed ? servedSource() : heldSource(JSON.parse(byId("data").textContent));
const data = await Promise.resolve(source.data()).catch((error) => void fill(byId("page"), missing(error.message)));
if (!data) return;

const asRows = ([columns, ...rows]) => rows.map((row) => Object.fromEntries(columns.map((column, at) => [column, row[at]])));
const tables = Object.fromEntries(Object.entries(data.tables).map(([name, columns]) => [name, asRows(columns)]));

const CROSSED = " × ";
const estimate = (row, name, prefix = "") => ({value: row[name], low: row[`${prefix}ci_low`], high: row[`${prefix}ci_high`]});
const everyone = (row) => row.attribute === "all";
const groupOf = (row) => `${row.attribute}: ${row.group_name}`;
const inOrder = (rows, column, order) => order.flatMap((name) => rows.filter((row) => row[column] === name));

// The changes of view that open a page, and that list these episodes and no others.
const CLOSED = {episode: null, beside: null, turn: null};
const toPage = (section, at = null) => ({...NO_FILTERS, ...CLOSED, section, at});
const behind = (filters) => ({...toPage("episodes"), ...filters});
