// Vega-Lite specifications. Names reach a chart only as data, never as a field or an expression.
// Each has its whole `height` from the start, so that nothing on the page moves when it is drawn.
// Okabe and Ito's colours, which colour-blind readers tell apart. Shapes repeat them, for print.
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "currentColor"];
const SHAPES = ["circle", "diamond", "square", "triangle-up", "triangle-down", "cross", "triangle-right"];
// Text and lines take the page's own colour, light or dark.
const INK = "currentColor", BAND = {color: INK, opacity: 0.1};
const AXIS_HEIGHT = 46, LETTER_WIDTH = 7, LONGEST_NAME = 50;
const CONFIG = {
  font: "system-ui, sans-serif",
  background: null,
  view: {stroke: null},
  text: {color: INK},
  axis: {labelSeparation: 6, labelFontSize: 12, titleFontSize: 12, titleFontWeight: "normal", labelColor: INK, titleColor: INK,
    gridColor: INK, gridOpacity: 0.1, domainColor: INK, domainOpacity: 0.3, tickColor: INK, tickOpacity: 0.3},
  legend: {orient: "top", title: null, labelColor: INK, labelFontSize: 12, labelLimit: 320, symbolOpacity: 1, offset: 8},
  point: {filled: true, size: 90, opacity: 1},
};
const IN_POINTS = {labelExpr: "datum.value ? format(100 * datum.value, '+.1~f') : '0'"};
const UNITS = new Map([[percent, {format: ".2~%"}], [points, IN_POINTS], [plain, {format: ",~f"}], [hundredths, {format: ".1f"}]]);
const WHOLE = {scale: {domain: [0, 1]}};
const SAID = {tooltip: {field: "said"}, description: {field: "said"}};

// A row's `lane` picks its colour: 0 for people, 1 for a simulator, and others after that. `who` names it in the legend.
const laneOf = (simulator) => (simulator === null ? 0 : 1);
const asUser = (simulator) => ({who: simulator ?? "people", lane: laneOf(simulator)});

const axis = (name, title, write, more = {}) =>
  ({field: name, type: "quantitative", axis: {title, ...UNITS.get(write), tickCount: 5, labelFlush: true}, ...more});
const at = (datum) => ({datum, type: "quantitative"});
const rule = (encoding) => ({data: {values: [{}]}, mark: {type: "rule", color: INK, opacity: 0.6, strokeDash: [4, 3]}, encoding});
// Vega would cut a long name's end, which is where two agents most often differ.
const shortened = (name) => (name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME / 2 - 1)}…${name.slice(-LONGEST_NAME / 2)}` : name);
const cursor = (rows) => (rows.some((row) => row.to) ? "pointer" : "default");

// Lanes are numbered, and the legend looks their names up: Vega would compile a domain of names into code.
// Even one lane has a legend, or people's points would pass for the simulator's.
function series(rows) {
  const domain = distinct(rows, "lane").sort((a, b) => a - b), names = Array(domain.at(-1) + 1).fill("");
  for (const row of rows) names[row.lane] = row.who ?? "";
  const isNamed = names.some(Boolean), columns = names.join("").length > 36 ? 1 : 3;
  const legend = isNamed ? {labelExpr: "names[datum.value]", columns} : null;
  const channel = (values) => ({field: "lane", type: "nominal", scale: {domain, range: domain.map((lane) => values[lane % values.length])}, legend});
  return {params: [{name: "names", value: names}], color: channel(COLOURS), shape: channel(SHAPES), legendHeight: isNamed ? 10 + 16 * Math.ceil(domain.length / columns) : 0};
}

// One line for each label. Labels too long to go beside the plot go above their lines.
function lines(rows, lineHeight) {
  const labels = distinct(rows, "label"), lanes = rows.length > labels.length;
  for (const row of rows) row.line = labels.indexOf(row.label);
  const above = labels.some((label) => LETTER_WIDTH * label.length > (isNarrow() ? 140 : 200)), step = lineHeight + 22 * above;
  const placed = above ? {labelAlign: "left", labelPadding: 0, labelOffset: 9 - step / 2} : {labelPadding: 10};
  const style = {title: null, labelExpr: "labels[datum.value]", labelLimit: isNarrow() ? innerWidth - 50 : 480, ticks: false, domain: false, grid: lanes || above, tickBand: "extent", zindex: Number(above)};
  return {y: {field: "line", type: "ordinal", axis: {...style, ...placed}}, lanes, above, param: {name: "labels", value: labels.map(shortened)}, height: labels.length * step + AXIS_HEIGHT};
}

// Rows have a label, a lane, a value with its low and high, and perhaps a `beside` value to mark.
// The highest come first, unless the rows are in an order of their own.
function intervals(rows, title, write, {scale, under = [], isOrdered} = {}) {
  if (!isOrdered) rows.sort((a, b) => b.value - a.value);
  const {color, shape, params, legendHeight} = series(rows);
  const {y, lanes, above, param, height} = lines(rows, rows.length > distinct(rows, "label").length ? 14 + 16 * distinct(rows, "lane").length : 28);
  const place = lanes ? {y, yOffset: {field: "lane", type: "nominal", scale: {paddingOuter: above ? 1.1 : 0.4}}} : {y};
  const x = (name) => axis(name, title, write, scale ? {scale} : {});
  return {
    params: [...params, param],
    height: height + legendHeight,
    layer: [
      ...under,
      {mark: {type: "rule", strokeWidth: 2, aria: false}, encoding: {...place, color, x: x("low"), x2: {field: "high"}}},
      ...(rows.some((row) => known(row.beside)) ? [{mark: {type: "tick", color: INK, thickness: 2, size: 16, opacity: 1, aria: false}, encoding: {...place, x: x("beside")}}] : []),
      {mark: {type: "point", cursor: cursor(rows)}, encoding: {...place, color, shape, x: x("value"), ...SAID}},
      {mark: {type: "text", x: "width", dx: 8, align: "left", fontSize: 12, aria: false}, encoding: {...place, text: {field: "text"}}},
    ],
  };
}

// Rows have an x too. With `named`, each label stands above its points.
function scatter(rows, x, title, write, {scale, under = [], joined, bare, named, height = 300} = {}) {
  const {color, shape, params, legendHeight} = series(rows), y = (name) => axis(name, title, write, scale ? {scale} : {});
  const once = {data: {values: [...new Map(rows.map((row) => [row.label, {label: shortened(row.label), x: row.x}])).values()]}};
  const names = [
    {...once, mark: {type: "rule", color: INK, opacity: 0.3, strokeDash: [1, 3], aria: false}, encoding: {x}},
    {...once, mark: {type: "text", angle: 270, align: "left", baseline: "middle", dx: 4, fontSize: 11}, encoding: {x, y: {value: 0}, text: {field: "label"}}},
  ];
  return {
    params,
    height: height + legendHeight + (named ? LETTER_WIDTH * Math.max(...rows.map((row) => shortened(row.label).length)) : 0),
    layer: [
      ...under,
      ...(named ? names : []),
      ...(joined ? [{mark: {type: "line", strokeWidth: 1.5, aria: false}, encoding: {x, y: y("value"), color}}] : []),
      ...(!bare && rows.some((row) => known(row.low)) ? [{mark: {type: "rule", strokeWidth: 2, opacity: 0.7, aria: false}, encoding: {x, y: y("low"), y2: {field: "high"}, color}}] : []),
      {mark: {type: "point", size: rows.length > 20 ? 30 : 90, cursor: cursor(rows)}, encoding: {x, y: y("value"), color, shape, ...SAID}},
    ],
    // Above the plot it would be among the names.
    ...(named ? {config: {legend: {...CONFIG.legend, orient: "bottom"}}} : {}),
  };
}
