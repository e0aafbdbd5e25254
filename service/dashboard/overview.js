// How a model is doing, live, and its classes.

import { api } from "./api.js";
import { confusionMatrix, lineChart } from "./charts.js";
import { ask, button, card, classList, clip, count, empty, fill, h, percent, table, toast, when } from "./dom.js";

const N_TICKS = 120, MAX_IN_MATRIX = 40, MAX_LISTED = 200;

export function overview({ name }) {
  const [tiles, accuracy, live, classes, matrix, drifts] = ["div.tiles", "div", "div", "div", "div", "div"].map((each) => h(each));
  const ticks = [];
  let status, drawn = "";

  async function rename(label) {
    const input = h("input", { value: label, list: "classes", required: true });
    const to = (await ask([`A new name for ${label}, or a class to merge it into:`, classList(status.classes)], "Rename", input))?.trim();
    const merge = status.classes.includes(to);
    if (!to || to === label || (merge && !(await ask(`Merge ${label} into ${to}? That cannot be undone.`, "Merge")))) return;
    await api("PATCH", [name, "classes", label], { body: { label: to, merge } });
    toast(merge ? `Merged into ${to}.` : `Renamed to ${to}.`);
  }

  async function remove(label, n) {
    if (!(await ask(`Remove ${label}, and delete its ${count(n)} samples?`, "Remove"))) return;
    await api("DELETE", [name, "classes", label]);
    toast(`Removed ${label}.`);
  }

  const threshold = (label) => new Map(Object.entries(status.abstain?.classes ?? {})).get(label) ?? status.abstain?.below ?? 0;

  async function setThreshold(label) {
    const input = h("input", { type: "number", min: 0, max: 100, step: "any", required: true, value: +(100 * threshold(label)).toFixed(2) });
    const given = await ask(`Abstain from saying ${label} below this probability, in percent:`, "Set", input);
    if (given === null) return;
    const abstain = { ...status.abstain, classes: { ...status.abstain?.classes, [label]: given / 100 } };
    await api("PUT", [name], { body: { abstain } });
  }

  function drawQuality(quality) {
    const points = quality.history.map((point) => [point.sample, point.accuracy]);
    const low = points.every(([, share]) => share >= 0.5) ? 0.5 : 0;
    fill(accuracy, points.length ? lineChart([{ points }], { low, marks: quality.drifts.map((drift) => drift.sample) })
      : empty(["No labels yet. ", h("a", { href: `#/models/${name}/teach` }, "Teach it some.")]));
    const all = Object.entries(quality.classes);
    fill(classes, all.length ? table(["Class", "Samples", "Precision", "Recall", "Abstains", ""], all.slice(0, MAX_LISTED).map(([label, each]) => [
      clip(label), count(each.remembered), percent(each.precision), percent(each.recall),
      button(threshold(label) ? `< ${+(100 * threshold(label)).toFixed(1)}%` : "never", () => setThreshold(label), ".small"),
      h("div.row", { style: { flexWrap: "nowrap" } }, button("Rename", () => rename(label), ".small"), button("Remove", () => remove(label, each.remembered), ".small.danger")),
    ])) : empty("A class appears with its first sample."), all.length > MAX_LISTED && h("small", `The first ${MAX_LISTED} of ${count(all.length)}.`));
    const scored = all.filter(([, each]) => each.support || each.precision !== null).slice(0, MAX_IN_MATRIX).map(([label]) => label);
    fill(matrix, scored.length ? confusionMatrix(quality.confusion, scored) : empty("Nothing has been scored yet."));
    fill(drifts, quality.drifts.length > 0 && card("Drift", "where accuracy fell", table(["When", "At label", "Before", "After"],
      quality.drifts.map((drift) => [when(drift.at), count(drift.sample), percent(drift.accuracy_before), percent(drift.accuracy_after)]))));
  }

  function drawLive() {
    ticks.push({ at: performance.now() / 1000, lag: status.lag, discards: status.discards });
    if (ticks.length > N_TICKS) ticks.shift();
    const lag = ticks.map((tick) => [tick.at, tick.lag]);
    const discards = ticks.map((tick, i) => [tick.at, Math.max(0, tick.discards - (ticks[i - 1] ?? tick).discards)]);
    const chart = (points, colour, ends) => lineChart([{ points, colour }],
      { high: 2 * Math.ceil(Math.max(1, ...points.map(([, y]) => y)) / 2), format: (y) => y.toLocaleString("en-US", { notation: "compact" }), ends, height: 85 });
    fill(live, chart(lag, "blue", ["samples not yet learnt", ""]), chart(discards, "amber", ["trees discarded", `the last ${Math.round(ticks.at(-1).at - ticks[0].at)} s`]));
  }

  async function update(now) {
    status = now;
    const figures = [
      ["Accuracy", percent(now.accuracy)], ["Samples learnt", count(now.samples_learned)], ["Waiting for a label", count(now.waiting)],
      ["Lag", count(now.lag)], ["Trees discarded", count(now.discards)], ["Dead letters", count(now.dead_letters), now.last_dead_letter],
    ];
    fill(tiles, figures.map(([what, value, title]) => h("div.card", { title }, h("small", what), h("b", value))));
    drawLive();
    const quality = await api("GET", [name, "quality"]), state = JSON.stringify([quality, now.abstain]);
    if (state !== drawn) drawQuality(quality);
    drawn = state;
  }

  const node = h("div.stack", tiles,
    h("div.columns", card("Accuracy", "over 100 labels at a time", accuracy), card("Lag and discards", "live", live)),
    h("div.columns", card("Classes", "scored on the last 1,000 labels", classes), card("Confusion", "labels down, predictions across", matrix)), drifts);
  return { node, update };
}
