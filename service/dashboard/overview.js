// How a model is doing, live.

import { automationPanel, automationTiles, trafficNotice } from "./automation.js";
import { confusions, lineChart, scatter } from "./charts.js";
import { classesPanel } from "./classes.js";
import { columnsCard, warningNotices } from "./columns.js";
import { card, caution, empty, fill, h, refill, table } from "./dom.js";
import { startOver } from "./start-over.js";
import { number } from "./tasks.js";
import { capital, count, counted, percent, when } from "./text.js";

const N_TICKS = 120;

const compact = (y) => y.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 2 });

const tile = ([what, value, note]) => h("div.card", h("small", what), h("b", value), note && h("small", note));

export function overview(status) {
  const { name, task } = status;
  const isNumber = task === "regression", isSet = task === "multilabel";
  const [warnings, tiles, running, accuracy, live, matrix, others] = ["div.stack", "div.tiles", "div.tiles.running", "div", "div", "div", "div.columns"].map((each) => h(each));
  const classes = classesPanel(status), alone = automationPanel(name, isNumber), ticks = [];
  let drawn = "";

  function drawQuality(quality) {
    const points = quality.history.map((point) => [point.sample, point.accuracy ?? point.error]);
    const scale = isNumber ? { high: Math.max(...points.map(([, error]) => error)) || 1, format: compact } : { low: points.every(([, share]) => share >= 0.5) ? 0.5 : 0 };
    fill(accuracy, points.length ? lineChart([{ points }], { ...scale, title: "How it has done over time", marks: quality.drifts.map((drift) => drift.sample) })
      : empty(["No labels yet. ", h("a", { href: `#/models/${name}/teach` }, "Teach it some.")]),
      quality.automation.max_error && h("small", "Under a limit, the labels are mostly of hard cases. So this and the scores below understate it."));
    const all = Object.entries(quality.classes);
    const scored = all.filter(([, each]) => each.support || each.precision !== null).map(([label]) => label);
    const pairs = quality.pairs?.length > 0 && scatter(quality.pairs, number);
    refill(matrix, pairs || (scored.length && quality.confusion ? confusions(quality.confusion, scored) : empty("Nothing has been scored yet.")));
    const figures = (drift) => (isNumber ? [drift.error_before, drift.error_after].map(number) : [drift.accuracy_before, drift.accuracy_after].map(percent));
    refill(others, columnsCard(status), quality.drifts.length > 0 && card("Drift", isNumber ? "where the error rose" : "where accuracy fell", table(["When", "At label", "Before", "After"],
      quality.drifts.map((drift) => [when(drift.at), count(drift.sample), ...figures(drift)]))));
  }

  function drawLive() {
    ticks.push({ at: performance.now() / 1000, lag: status.lag, discards: status.discards });
    if (ticks.length > N_TICKS) ticks.shift();
    const lag = ticks.map((tick) => [tick.at, tick.lag]);
    const discards = ticks.map((tick, i) => [tick.at, Math.max(0, tick.discards - (ticks[i - 1] ?? tick).discards)]);
    const chart = (points, colour, ends) => lineChart([{ points, colour }],
      { title: ends[0], high: 2 * Math.ceil(Math.max(1, ...points.map(([, y]) => y)) / 2), format: (y) => y.toLocaleString("en-US", { notation: "compact" }), ends, height: 85 });
    fill(live, chart(lag, "blue", ["samples not yet learnt", ""]), chart(discards, "amber", ["trees discarded", `the last ${Math.round(ticks.at(-1).at - ticks[0].at)} s`]));
  }

  function update(now, { quality }) {
    const range = now.accuracy_interval && `${now.accuracy_interval.map(percent).join(" to ")}; the commonest class would get ${percent(now.baseline_accuracy)}`;
    const right = isNumber ? ["RMSE", number(now.rmse), `${percent(quality.coverage)} lie within their intervals`] : isSet ? ["Macro F1", percent(now.macro_f1)] : ["Accuracy now", percent(now.accuracy), range];
    fill(tiles, [right, ...automationTiles(now, quality)].map(tile));
    fill(running, [["Samples learnt", count(now.samples_learned)], ["Lag", count(now.lag)], ["Trees discarded", count(now.discards)], ["Dead letters", count(now.dead_letters), now.last_dead_letter]].map(tile));
    drawLive();
    const state = JSON.stringify([quality, now.abstain, now.thresholds, now.classes, now.new_groups, now.renamed, now.columns, now.label_column, now.warnings]);
    if (state === drawn) return;
    drawn = state;
    drawQuality(quality);
    classes.draw(quality.classes);
    alone.draw(now, quality.automation);
    fill(warnings, warningNotices(now.warnings), trafficNotice(quality.traffic), task === "inspection" && quality.note && caution(capital(quality.note)),
      now.new_groups > 0 && caution(`What waits for a label holds ${counted(now.new_groups, "group")} like no class that it knows. `, h("a", { href: `#/models/${name}/groups` }, "Look at the groups.")));
  }

  const node = h("div.stack", warnings, classes.alike, tiles,
    h("div.columns", card("Deciding alone", "the share that it can answer, at each limit", alone.node), card(isNumber ? "Mean error" : isSet ? "All labels right" : "Accuracy", "over 100 labels at a time", accuracy)),
    h("div.columns.wide", !isNumber && card(isSet ? "Labels" : "Classes", "scored on the last 1,000 labels", classes.list),
      !isSet && (isNumber ? card("Predicted against true", "true across, predicted up", matrix) : card("Confusion", null, matrix))), others,
    h("div.columns", running, card("Lag and discards", "live", live)), startOver(status));
  return { node, update };
}
