// A chart with its source and its numbers. A row's `to` is the change of view that lists the episodes behind it.
const undrawn = new Map(), drawnViews = new Map();
let isDrawing = false;

const side = (...figures) => nodes(figures).length > 0 && element("div", {className: "figures"}, figures);
const caption = (note, mart) => element("figcaption", {}, note && withCode(`${note} `), "From ", element("code", {}, mart), ".");

// Null if no row has a value.
function figure({title, mart, note, rows, write, spec, synthetic, findings}) {
  const shown = rows.filter((row) => known(row.value)), named = (row) => (row.who ? `${row.label}, ${row.who}` : row.label);
  if (!shown.length) return null;
  for (const row of shown) {
    row.text = write(row.value);
    row.said = `${named(row)}: ${row.text}` + (known(row.low) ? ` (${range(row.low, row.high, write)})` : "");
  }
  const chart = element("div", {className: "chart", role: "img", ariaLabel: title});
  undrawn.set(chart, {...spec(shown), data: {values: shown}});
  chart.style.height = `${undrawn.get(chart).height}px`;
  const columns = shown.some((row) => known(row.low)) ? 3 : 2;
  const numbers = shown.map((row) => [row.to ? link(named(row), row.to) : named(row), row.text, range(row.low, row.high, write)].slice(0, columns));
  return element("figure", {}, heading(title, synthetic && [" ", tag("synthetic", "synthetic")]), findings, chart, caption(note, mart),
    disclosure(title, shown.some((row) => row.to) ? "Numbers, and their episodes" : "Numbers", table(["", "Value", "95% interval"].slice(0, columns), numbers)));
}

// One at a time, the nearest to the screen first, so that the page answers meanwhile.
async function drawCharts() {
  delete document.body.dataset.drawn;
  if (isDrawing) return;
  isDrawing = true;
  const distance = (chart) => Math.abs(chart.getBoundingClientRect().top - innerHeight / 3);
  while (await new Promise((resolve) => setTimeout(() => resolve(forgetRemoved())))) {
    const [chart] = [...undrawn.keys()].sort((a, b) => distance(a) - distance(b)), spec = undrawn.get(chart);
    undrawn.delete(chart);
    await drawChart(chart, spec).catch((error) => {
      fill(chart, missing("This chart could not be drawn. Its numbers are below."));
      console.error(error);
    });
  }
  isDrawing = false;
  document.body.dataset.drawn = "true";
}

// Returns how many charts are left to draw.
function forgetRemoved() {
  for (const chart of [...undrawn.keys(), ...drawnViews.keys()].filter((one) => !one.isConnected)) {
    drawnViews.get(chart)?.finalize();
    drawnViews.delete(chart);
    undrawn.delete(chart);
  }
  return undrawn.size;
}

async function drawChart(chart, spec) {
  const sized = {...spec, config: {...CONFIG, ...spec.config}, width: "container", autosize: {type: "fit", contains: "padding"}};
  // Interpreted, because the page's policy allows no eval.
  const drawn = await vegaEmbed(chart, sized, {actions: false, renderer: "svg", ast: true});
  drawnViews.set(chart, drawn);
  drawn.view.addEventListener("click", (_, item) => item?.datum?.to && go(item.datum.to));
}
