// How much a model decides alone at each error, and setting the error that it may make.

import { panel } from "./action.js";
import { api } from "./api.js";
import { button, empty, field, fill, h, toast } from "./dom.js";
import { needing } from "./key.js";
import { capital, count, inPercent, percent } from "./text.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [560, 200, 48, 152];

/** The error runs across on a logarithmic scale. `choose` gets a point's. */
function curveChart(curve, now, choose) {
  const [low, high] = [curve[0].max_error, curve.at(-1).max_error];
  const across = (error) => LEFT + ((WIDTH - LEFT - 20) * Math.log(Math.min(high, Math.max(low, error)) / low)) / Math.log(high / low);
  const up = (share) => BOTTOM - (BOTTOM - 10) * share;
  const point = ({ max_error: error, share }) => h("circle.point", { cx: across(error), cy: up(share), r: 6, onclick: () => choose(error) },
    h("title", `At most ${inPercent(error)}% wrong: ${percent(share)} decided alone`));
  return h("svg.chart", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The share decided alone against the error allowed" },
    [0, 0.5, 1].map((share) => [
      h("line", { x1: LEFT, x2: WIDTH, y1: up(share), y2: up(share) }),
      h("text", { x: LEFT - 8, y: up(share) + 4, "text-anchor": "end" }, `${100 * share}%`),
    ]),
    [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2].map((error) => h("text", { x: across(error), y: BOTTOM + 22, "text-anchor": "middle" }, `${inPercent(error)}%`)),
    h("text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 3, "text-anchor": "middle" }, "the most that may be wrong"),
    now && h("line.mark", { x1: across(now), x2: across(now), y1: 6, y2: BOTTOM }),
    h("polyline", { points: curve.map((each) => `${across(each.max_error)},${up(each.share)}`).join(" "), style: { stroke: "var(--green)" } }),
    curve.map(point));
}

export function automationPanel(name, isNumber) {
  const own = panel("div.stack"), chart = h("div");
  const limit = h("input", { type: "number", min: 0.01, max: 99, step: "any", required: !isNumber });
  const tolerance = h("input", { type: "number", min: 0, step: "any", required: true });
  let shown;

  /** The other settings of `abstain` stay as they are now. */
  async function set(wanted, news) {
    const { abstain } = await api("GET", [name]);
    await api("PUT", [name], { body: { abstain: { ...abstain, ...wanted } } });
    toast(news);
  }

  const save = own.act(() => set({ max_error: limit.value ? limit.value / 100 : null, ...(isNumber && { tolerance: +tolerance.value }) }, "It decides alone within that limit."));
  const lift = needing("admin", button("Remove the limit", own.act(() => set({ max_error: null, tolerance: null }, "It has no limit now."))));
  own.fill(chart, h("form.row", { onsubmit: save },
    isNumber && field("Widest interval", tolerance), field("At most wrong, in percent", limit), needing("admin", h("button", "Set the limit")), lift));

  function draw({ abstain }, { curve, max_error: now, note }) {
    const choose = (error) => ((limit.value = inPercent(error)), limit.focus());
    fill(chart, curve.length ? curveChart(curve, now, choose) : empty(isNumber ? "This shows once it has a widest interval, and labels for its predictions." : "This shows once it has some labels."),
      note && h("p.notice", capital(note)));
    lift.hidden = !(now || abstain?.tolerance);
    if (shown !== (shown = JSON.stringify(abstain))) [limit.value, tolerance.value] = [now ? inPercent(now) : "", abstain?.tolerance ?? ""];
  }

  return { node: own.node, draw };
}

/** Tiles of [what, value, note]. */
export function automationTiles({ waiting, displaced }, { automation: alone, more_labels: more }) {
  const limit = alone.max_error && `${inPercent(alone.max_error)}%`, asked = limit || alone.audits;
  const gaveWay = displaced > 0 ? `${count(displaced)} gave way to newer ones` : null;
  return [
    ["Decided alone", percent(alone.share), limit ? `with at most ${limit} wrong` : "no limit on the error is set"],
    ["Wrong of those", percent(alone.error), alone.error_bound !== null && `below ${percent(alone.error_bound)}, with 90% confidence`],
    ["Waiting for a person", count(limit ? alone.passed + alone.audits : waiting), [asked && `${count(alone.audits)} to audit`, gaveWay].filter(Boolean).join("; ")],
    ["More labels", more.help === null ? "Not known" : more.help ? "Still help" : "Help little", more.help === null ? "too few to tell" : "going by their last doubling"],
  ];
}

export function trafficNotice(traffic) {
  const accuracy = traffic?.accuracy == null ? "" : ` If they mean what they did, about ${percent(traffic.accuracy)} of its answers to them are right.`;
  return traffic?.unfamiliar && h("p.notice", `The last ${count(traffic.predictions)} inputs are unlike its samples, in ${traffic.columns.map((each) => each.name).join(", ")}.${accuracy}`);
}
