import { empty, h, table, wrap } from "./dom.js";
import { count, percent } from "./text.js";

/** `series` is [{points: [[x, y]], colour}], and `marks` are x values. */
export function lineChart(series, { title, low = 0, high = 1, format = (y) => `${Math.round(100 * y)}%`, ends = null, marks = [], height = 170 } = {}) {
  const [width, left, bottom] = [560, 48, height - 24];
  const xs = series.flatMap(({ points }) => points.map(([x]) => x));
  const [first, last] = [Math.min(...xs), Math.max(...xs)];
  const across = (x) => left + ((width - left - 6) * (x - first)) / (last - first || 1);
  const up = (y) => bottom - ((bottom - 8) * (Math.min(high, Math.max(low, y)) - low)) / (high - low);
  const grid = [low, (low + high) / 2, high].map((y) => [
    h("line", { x1: left, x2: width, y1: up(y), y2: up(y) }),
    h("text", { x: left - 6, y: up(y) + 4, "text-anchor": "end" }, format(y)),
  ]);
  const lines = series.filter(({ points }) => points.length).map(({ points, colour = "green" }) => {
    const path = points.map(([x, y]) => `${across(x)},${up(y)}`).join(" "), paint = `var(--${colour})`, [x, y] = points.at(-1);
    return [
      series.length === 1 && h("polygon", { points: `${left},${bottom} ${path} ${across(x)},${bottom}`, style: { fill: paint, opacity: 0.08 } }),
      h("polyline", { points: path, style: { stroke: paint } }),
      h("circle", { cx: across(x), cy: up(y), r: 3, style: { fill: paint } }),
    ];
  });
  const [from, to] = ends ?? [count(first), count(last)];
  return h("svg.chart", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title }, grid, lines,
    marks.filter((x) => x >= first).map((x) => h("line.mark", { x1: across(x), x2: across(x), y1: 8, y2: bottom })),
    h("text", { x: left, y: height - 4 }, from), h("text", { x: width, y: height - 4, "text-anchor": "end" }, to));
}

/** `rows` is [[name, value]]. Negative values are red. */
export function bars(rows, format = percent, full = 1) {
  return h("div.bars", rows.map(([name, value]) => [
    wrap(name),
    h("span.track", h(value < 0 ? "i.against" : "i", { style: { width: `${(100 * Math.abs(value)) / full}%` } })),
    h("span", format(value)),
  ]));
}

const MAX_IN_MATRIX = 12, LONGEST_IN_MATRIX = 16, N_PAIRS = 20;

/** Of few classes with short names as a matrix, and else as a list of the mistakes that it makes most. */
export function confusions(confusion, labels) {
  if (labels.length <= MAX_IN_MATRIX && labels.every((label) => label.length <= LONGEST_IN_MATRIX)) return [h("small", "Labels down, predictions across."), confusionMatrix(confusion, labels)];
  const mistakes = Object.entries(confusion).flatMap(([label, row]) => {
    const total = Object.values(row).reduce((a, b) => a + b, 0);
    return Object.entries(row).filter(([said]) => said !== label).map(([said, n]) => ({ label, said, n, total }));
  }).sort((a, b) => b.n - a.n || a.total - b.total);
  if (!mistakes.length) return empty("It has confused none of them.");
  return [h("small", mistakes.length > N_PAIRS ? `The ${N_PAIRS} pairs most confused, of ${count(mistakes.length)}.` : "The pairs that it has confused."),
    table(["Label", "Taken for", "Times"], mistakes.slice(0, N_PAIRS).map(({ label, said, n, total }) => [wrap(label), wrap(said), h("span.whole", `${count(n)} of ${count(total)}`)]))];
}

function confusionMatrix(confusion, labels) {
  const rows = new Map(Object.entries(confusion).map(([label, row]) => [label, new Map(Object.entries(row))]));
  const line = (label) => {
    const row = rows.get(label) ?? new Map(), total = [...row.values()].reduce((a, b) => a + b, 0);
    return labels.map((predicted) => {
      const n = row.get(predicted), tint = `var(--${label === predicted ? "green" : "red"}) ${12 + (48 * n) / total}%`;
      const style = { background: `color-mix(in srgb, ${tint}, var(--card))` };
      return n ? h("td", { style, title: `${n} of ${label} predicted as ${predicted}` }, n) : h("td");
    });
  };
  const head = h("thead", h("tr", h("td"), labels.map((label) => h("th", wrap(label)))));
  return h("div.scroll", h(labels.length > 8 ? "table.matrix" : "table.matrix.few", head, h("tbody", labels.map((label) => h("tr", h("th", wrap(label)), line(label))))));
}

/** `pairs` is [[true, predicted]]. A perfect model's lie on the diagonal. */
export function scatter(pairs, format) {
  const [size, left] = [300, 96], low = Math.min(...pairs.flat()), high = Math.max(...pairs.flat());
  const at = (value) => 8 + ((size - 16) * (value - low)) / (high - low || 1);
  return h("svg.chart", { viewBox: `0 0 560 ${size + 26}`, role: "img", "aria-label": "Predicted against true" },
    h("line", { x1: left + at(low), y1: size - at(low), x2: left + at(high), y2: size - at(high) }),
    pairs.map(([x, y]) => h("circle", { cx: left + at(x), cy: size - at(y), r: 2.5, style: { fill: "var(--green)", opacity: 0.5 } })),
    [low, high].map((value) => [
      h("text", { x: left - 6, y: size - at(value) + 4, "text-anchor": "end" }, format(value)),
      h("text", { x: left + at(value), y: size + 22, "text-anchor": "middle" }, format(value)),
    ]));
}
