// Vega-Lite specifications. Names reach a chart only as data, never as a field or an expression.
// Okabe and Ito's colours, which colour-blind readers tell apart. Shapes repeat them, for print.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const SHAPES = ["circle", "diamond", "square", "triangle-up", "triangle-down", "cross", "triangle-right"];
const PEOPLE = "People", SIMULATOR = "Simulator";
const CONFIG = {
  font: "system-ui, sans-serif",
  view: {stroke: null},
  axis: {labelFontSize: 12, titleFontSize: 12, titleFontWeight: "normal", gridColor: "#eceef1", labelLimit: innerWidth < 640 ? 150 : 240, domainColor: "#b6bcc4", tickColor: "#b6bcc4"},
  legend: {orient: "top", title: null, labelFontSize: 12, columns: 3, symbolOpacity: 1},
  point: {filled: true, size: 80, opacity: 1},
};
const UNITS = new Map([[percent, ".0%"], [points, ".0%"], [plain, ",~f"]]);
const WHOLE = {scale: {domain: [0, 1]}};
const TOOLTIP = {field: "said"};
const pending = [], views = new Map();

const axis = (field, title, write, more = {}) =>
  ({field, type: "quantitative", axis: {title, format: UNITS.get(write), tickCount: 5, labelFlush: true}, ...more});
const at = (datum) => ({datum, type: "quantitative"});
const rule = (encoding) => ({data: {values: [{}]}, mark: {type: "rule", color: "#6b7280", strokeDash: [4, 3]}, encoding});

// Series are numbered, and the legend looks their names up: Vega would compile a domain of names into code.
function series(rows) {
  const present = distinct(rows, "who"), usual = present.every((who) => [PEOPLE, SIMULATOR].includes(who));
  const names = usual ? [PEOPLE, SIMULATOR] : present, domain = names.map((_, number) => number);
  for (const row of rows) row.lane = names.indexOf(row.who);
  const legend = present.length > 1 ? {labelExpr: "names[datum.value]"} : null;
  return {
    params: [{name: "names", value: names}],
    color: {field: "lane", type: "nominal", scale: {domain, range: usual ? COLOURS : [...COLOURS.slice(2), ...COLOURS.slice(0, 2)]}, legend},
    shape: {field: "lane", type: "nominal", scale: {domain, range: SHAPES}, legend},
  };
}

// Rows have a label, who, a value with its low and high, and perhaps a `beside` value to mark.
function intervals(rows, title, write, {scale, under = [], clickable} = {}) {
  const {color, shape, params} = series(rows), labels = distinct(rows, "label"), lanes = rows.length > labels.length;
  for (const row of rows) row.line = labels.indexOf(row.label);
  const place = {y: {field: "line", type: "ordinal", axis: {title: null, labelExpr: "labels[datum.value]", ticks: false, domain: false, labelPadding: 10, grid: lanes, tickBand: "extent", gridColor: "#d9dde2"}}};
  if (lanes) place.yOffset = {field: "lane", type: "nominal", scale: {paddingOuter: 0.6}};
  const x = (field) => axis(field, title, write, scale ? {scale} : {});
  return {
    params: [...params, {name: "labels", value: labels}],
    height: labels.length * (lanes ? 18 + 12 * distinct(rows, "who").length : 28),
    layer: [
      ...under,
      {mark: {type: "rule", strokeWidth: 2}, encoding: {...place, color, x: x("low"), x2: {field: "high"}}},
      ...(rows.some((row) => known(row.beside)) ? [{mark: {type: "tick", color: "#1c2026", thickness: 2, size: 16, opacity: 1}, encoding: {...place, x: x("beside")}}] : []),
      {mark: {type: "point", cursor: clickable ? "pointer" : "default"}, encoding: {...place, color, shape, x: x("value"), tooltip: TOOLTIP}},
    ],
  };
}

// Rows have an x too.
function scatter(rows, x, title, write, {scale, under = [], joined, bare} = {}) {
  const {color, shape, params} = series(rows), y = (field) => axis(field, title, write, scale ? {scale} : {});
  return {
    params,
    height: 260,
    layer: [
      ...under,
      ...(joined ? [{mark: {type: "line", strokeWidth: 1.5}, encoding: {x, y: y("value"), color}}] : []),
      ...(!bare && rows.some((row) => known(row.low)) ? [{mark: {type: "rule", strokeWidth: 2, opacity: 0.7}, encoding: {x, y: y("low"), y2: {field: "high"}, color}}] : []),
      {mark: {type: "point", size: rows.length > 20 ? 30 : 80}, encoding: {x, y: y("value"), color, shape, tooltip: TOOLTIP}},
    ],
  };
}

// A chart, with its source, its numbers as a table, and the way to examples.
function figure({title, mart, note, rows, write, spec, examples, synthetic}) {
  const shown = rows.filter((row) => known(row.value)), several = distinct(shown, "who").length > 1;
  const named = (row) => (several ? `${row.label}, ${row.who}` : row.label);
  for (const row of shown) row.said = `${named(row)}: ${write(row.value)}` + (known(row.low) ? ` (${range(row.low, row.high, write)})` : "");
  const chart = element("div", {className: "chart", role: "img", ariaLabel: title});
  if (shown.length) pending.push({chart, spec: {...spec(shown), data: {values: shown}}, examples});
  return element("figure", {},
    element("h3", {}, title, synthetic && element("span", {className: "tag"}, "synthetic")),
    shown.length ? chart : missing("There is too little data for this figure."),
    element("figcaption", {}, note && `${note} `, "From ", element("code", {}, mart), ". ", examples && link("Example episodes", () => examples(null))),
    shown.length > 0 && element("details", {}, element("summary", {}, "Numbers"),
      table(["", "value", "95% interval"], shown.map((row) => [named(row), write(row.value), range(row.low, row.high, write)]))));
}

async function drawPending() {
  for (const [chart, view] of views) {
    if (!chart.isConnected) {
      view.finalize();
      views.delete(chart);
    }
  }
  await Promise.all(pending.splice(0).map(async ({chart, spec, examples}) => {
    const whole = {...spec, config: CONFIG, width: "container", autosize: {type: "fit-x", contains: "padding"}};
    // Interpreted, because the page's policy allows no eval.
    const drawn = await vegaEmbed(chart, whole, {actions: false, renderer: "svg", ast: true});
    views.set(chart, drawn);
    if (examples) drawn.view.addEventListener("click", (_, item) => item?.datum?.said && examples(item.datum));
  }));
}
