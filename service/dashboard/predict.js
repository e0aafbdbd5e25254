// Trying a prediction, seeing its reasons, and teaching its right label.
//
// What is tried is {features, image, text}. A result belongs to that, and goes when the form changes.

import { panel } from "./action.js";
import { api } from "./api.js";
import { bars } from "./charts.js";
import { button, card, clip, empty, fill, h, passage, table } from "./dom.js";
import { may, needing, unlessMay } from "./key.js";
import { storedPicture } from "./pictures.js";
import { bodyOf, sampleForm, teachSample } from "./sample-form.js";
import { labelEditor, labelText, number } from "./tasks.js";
import { capital, nameOf, percent, ranked } from "./text.js";

const NOVEL = 0.5;

function contributions({ features = {}, parts = {}, baseline }, isNumber) {
  const { columns, ...embedded } = parts, all = { ...embedded, ...(Object.keys(features).length || columns === undefined ? features : { columns }) };
  const rows = Object.entries(all).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const signed = (value) => `${value < 0 ? "−" : "+"}${isNumber ? number(Math.abs(value)) : Math.abs(100 * value).toFixed(1)}`;
  const from = isNumber ? `from ${number(baseline)}` : `in points, from ${percent(baseline)}`;
  return card("What each feature adds", `${from} for a typical sample`, h("div.scroll", bars(rows, signed, Math.abs(rows[0][1]) || 1)));
}

function similar({ name, input }, samples) {
  const row = (each) => [each.text ? passage(each.text) : clip(each.id), clip(labelText(each.label)), percent(each.shared_leaves)];
  const tile = (each) => h("div", storedPicture(name, each.id), clip(labelText(each.label)), h("small", clip(nameOf(each)), percent(each.shared_leaves)));
  const shown = input === "image" ? h("div.gallery.few", samples.map(tile)) : table(["Sample", "Label", "Shared leaves"], samples.map(row));
  return card("Most like these samples", "by the share of trees that put them together", shown);
}

function verdict(answer) {
  const isNovel = answer.novelty > NOVEL, said = answer.abstained ? null : (answer.label ?? answer.labels ?? answer.value);
  const novelty = h(isNovel ? "span.chip.warn" : "span.chip", `${isNovel ? "unlike what it knows" : "familiar"} · novelty ${answer.novelty.toFixed(2)}`);
  const range = answer.interval ? `90% interval: ${answer.interval.map(number).join(" to ")}` : answer.note && capital(answer.note);
  return [h("div.heading", h("span.verdict", labelText(said) ?? "Abstains"), novelty), range && h("p.soft", range), answer.probabilities && bars(ranked(answer.probabilities))];
}

function predictor(status) {
  const { name } = status, form = panel(), result = h("div.stack");
  let current = null;

  function clear() {
    current = null;
    fill(result, card("Prediction", null, empty("It shows here, with its reasons.")));
  }

  /** `taught` is {news, label, order}, once the sample has been given a label here. */
  async function show(sample, taught = {}) {
    const answer = await api("POST", [name, "predict"], { body: bodyOf(sample), query: { reasons: may("review"), novelty: true, top_k: 5, keep: false } });
    if (current !== sample) return;
    const { reasons } = answer;
    fill(result, card("Prediction", null, h("div.stack", verdict(answer), unlessMay("push", "teach the right label") || correction(sample, answer, taught))),
      unlessMay("review", "see the reasons"), (reasons?.features || reasons?.parts) && contributions(reasons, "value" in answer), reasons && similar(status, reasons.samples));
  }

  function correction(sample, answer, { news, label: given, order }) {
    const own = panel(), ticked = answer.labels && (given ?? answer.labels);
    const editor = labelEditor(status, "Wrong? Give the right label", { label: ticked, probabilities: answer.probabilities, order });
    async function learn() {
      const label = await editor.read();
      if (label === null) return;
      await show(sample, { news: `${await teachSample(name, sample, label)} Another label would correct that.`, label, order: editor.order });
    }
    return own.fill(h("form.row", { onsubmit: own.act(learn) }, editor.node, h("button", "Learn it")),
      news && h("p.notice.news", news));
  }

  function sampleFields() {
    const isImage = status.input === "image";
    async function submit() {
      clear();
      await show((current = fields.read()));
    }
    const fields = sampleForm(status, form, { onPick: clear, onImage: () => isImage && submit() });
    async function fillIn() {
      clear();
      const { samples } = await api("GET", [name, "samples"]), id = samples[Math.floor(Math.random() * samples.length)]?.id;
      const sample = id && (await api("GET", [name, "samples", id]));
      if (!sample?.features && !sample?.text) throw new Error("The model remembers no sample to fill in.");
      fields.write(sample);
    }
    return isImage ? fields.node : h("form.stack", { oninput: clear, onsubmit: form.act(submit) }, fields.node,
      h("div.row", h("button.primary", "Predict"), !status.parts.includes("image") && needing("review", button("Fill in a sample", form.act(fillIn)))));
  }

  clear();
  const node = h("div.columns", card("Try a sample", ["features", "mixed"].includes(status.input) && "an empty value counts as missing", form.fill(sampleFields())), result);
  return { node, update: (now) => (status = now) };
}

export function predict({ name }) {
  const node = h("div", empty(["It has learnt nothing yet. ", h("a", { href: `#/models/${name}/teach` }, "Teach it first.")]));
  let inner = null;
  function update(status) {
    if (!inner && (status.classes.length || status.samples_remembered)) fill(node, (inner = predictor(status)).node);
    inner?.update(status);
  }
  return { node, update };
}
