// Trying a prediction, seeing its reasons, and teaching its right label.
//
// What is tried is {id, features} or {id, image}. A result belongs to one of those, and goes when the form changes.

import { panel } from "./action.js";
import { api, unlessGone } from "./api.js";
import { bars } from "./charts.js";
import { button, card, clip, empty, field, fill, h, table } from "./dom.js";
import { ANY_IMAGE, dropZone } from "./drop.js";
import { idOfFile, idOfRow } from "./ids.js";
import { may, needing, unlessMay } from "./key.js";
import { classList, meantLabel } from "./labels.js";
import { filePicture, storedPicture } from "./pictures.js";
import { rowForm } from "./row-form.js";
import { nameOf, percent, ranked } from "./text.js";

const NOVEL = 0.5;

function bodyOf({ features, image }, more = {}) {
  if (!image) return { features, ...more };
  const form = new FormData();
  Object.entries({ image, ...more }).forEach((pair) => form.append(...pair));
  form.append("metadata", JSON.stringify({ file: image.name }));
  return form;
}

function contributions({ features, baseline }) {
  const rows = Object.entries(features).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(1)}`;
  return card("What each feature adds", `in points, from ${percent(baseline)} for a typical sample`, h("div.scroll", bars(rows, signed, Math.abs(rows[0][1]) || 1)));
}

function similar({ name, input }, samples) {
  const row = (each) => [clip(each.id), clip(each.label), percent(each.shared_leaves)];
  const tile = (each) => h("div", storedPicture(name, each.id), clip(each.label), h("small", clip(nameOf(each)), percent(each.shared_leaves)));
  const shown = input === "image" ? h("div.gallery.few", samples.map(tile)) : table(["Sample", "Label", "Shared leaves"], samples.map(row));
  return card("Most like these samples", "by the share of trees that put them together", shown);
}

function verdict(answer) {
  const isNovel = answer.novelty > NOVEL;
  const novelty = h(isNovel ? "span.chip.warn" : "span.chip", `${isNovel ? "unlike what it knows" : "familiar"} · novelty ${answer.novelty.toFixed(2)}`);
  return [h("div.heading", h("span.verdict", answer.label ?? "Abstains"), novelty), bars(ranked(answer.probabilities))];
}

/** A sample that the model has is corrected, which keeps its metadata. Returns whether the model has followed. */
async function teach(model, sample, label) {
  const query = { wait: true };
  if (sample.isRemembered) return (await api("PATCH", [model, "samples", sample.id], { body: { label } })).learned;
  const corrected = await api("POST", [model, "labels"], { body: { id: sample.id, label }, query }).catch(unlessGone);
  return corrected?.learned || (await api("POST", [model, "samples"], { body: bodyOf(sample, { id: sample.id, label }), query })).learned;
}

function predictor(status) {
  const { name } = status, form = panel(), result = h("div.stack");
  let current = null;

  function clear() {
    current = null;
    fill(result, card("Prediction", null, empty("It shows here, with its reasons.")));
  }

  async function show(sample, news = null) {
    const answer = await api("POST", [name, "predict"], { body: bodyOf(sample), query: { reasons: may("review"), novelty: true, top_k: 5 } });
    if (current !== sample) return;
    const { reasons } = answer;
    fill(result, card("Prediction", null, h("div.stack", verdict(answer), unlessMay("push", "teach the right label") || correction(sample, news))),
      unlessMay("review", "see the reasons"), reasons?.features && contributions(reasons), reasons && similar(status, reasons.samples));
  }

  function correction(sample, news) {
    const own = panel(), input = h("input", { list: "classes", required: true });
    async function learn() {
      const label = await meantLabel(input.value, status.classes);
      if (label === null) return;
      const learnt = await teach(name, sample, label);
      await show(sample, `${learnt ? "Learnt" : "Stored, but not yet learnt,"} as ${label}. Another label would correct that.`);
    }
    return own.fill(h("form.row", { onsubmit: own.act(learn) }, field("Wrong? Give the right label", input), classList(status.classes), h("button", "Learn it")),
      news && h("p.notice.news", news));
  }

  function imageForm() {
    const preview = h("div.stack");
    async function take([{ file }]) {
      clear();
      fill(preview);
      const picture = await filePicture(file);
      await show((current = { id: await idOfFile(file), image: file }));
      fill(preview, picture, h("small", clip(file.name)));
    }
    return [dropZone(form, "Drop an image here, or click to pick one", take, { accept: ANY_IMAGE, "aria-label": "Image" }), preview];
  }

  function featureForm() {
    const row = rowForm(status);
    let filledId = null; // Until it is edited, the row is that remembered sample.
    const oninput = () => (clear(), (filledId = null));
    async function fillIn() {
      oninput();
      const { samples } = await api("GET", [name, "samples"]), id = samples[Math.floor(Math.random() * samples.length)]?.id;
      const features = id && (await api("GET", [name, "samples", id])).features;
      if (!features) throw new Error("The model remembers no sample to fill in.");
      row.write(features);
      filledId = id;
    }
    async function submit() {
      clear();
      const features = row.read();
      await show((current = { id: filledId ?? (await idOfRow(features)), features, isRemembered: filledId !== null }));
    }
    return h("form.stack", { oninput, onsubmit: form.act(submit) }, row.node,
      h("div.row", h("button.primary", "Predict"), needing("review", button("Fill in a sample", form.act(fillIn)))));
  }

  clear();
  const isImage = status.input === "image";
  const node = h("div.columns", card("Try a sample", !isImage && "an empty value counts as missing", form.fill(isImage ? imageForm() : featureForm())), result);
  return { node, update: (now) => (status = now) };
}

export function predict({ name }) {
  const node = h("div", empty(["It has learnt nothing yet. ", h("a", { href: `#/models/${name}/teach` }, "Teach it first.")]));
  let inner = null;
  function update(status) {
    if (!inner && status.classes.length) fill(node, (inner = predictor(status)).node);
    inner?.update(status);
  }
  return { node, update };
}
