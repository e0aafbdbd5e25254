// Trying a prediction, seeing its reasons, and teaching its right label.
//
// What is tried is {features, image, text}. A result belongs to that, and goes when the form changes.

import { panel } from "./action.js";
import { api } from "./api.js";
import { bars } from "./charts.js";
import { button, card, wrap, empty, fill, h, passage, table } from "./dom.js";
import { ANY_IMAGE, dropZone } from "./drop.js";
import { inspector } from "./inspection.js";
import { may, needing, unlessMay } from "./key.js";
import { filePicture, storedPicture } from "./pictures.js";
import { openSample } from "./sample-card.js";
import { bodyOf, sampleForm, shapeOf, teachSample } from "./sample-form.js";
import { hasRows, valueColumns, withValues } from "./sample-list.js";
import { following } from "./state.js";
import { labelEditor, labelText, number, rounded } from "./tasks.js";
import { capital, nameOf, percent, ranked } from "./text.js";

const NOVEL = 0.5, MAX_IMAGES = 100;

function contributions({ features = {}, parts = {}, baseline }, isNumber) {
  const { columns, ...embedded } = parts, all = { ...embedded, ...(Object.keys(features).length || columns === undefined ? features : { columns }) };
  const rows = Object.entries(all).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const signed = (value) => `${value < 0 ? "−" : "+"}${isNumber ? number(Math.abs(value)) : Math.abs(100 * value).toFixed(1)}`;
  const from = isNumber ? `from ${number(baseline)}` : `in points, from ${percent(baseline)}`;
  return card("What each feature adds", `${from} for a typical sample`, h("div.scroll", bars(rows, signed, Math.abs(rows[0][1]) || 1)));
}

async function similar(status, found) {
  const samples = await withValues(status, found), open = (each) => button("Open", () => openSample(status, each), ".small");
  const tile = (each) => h("div.stack", storedPicture(status.name, each.id), wrap(labelText(each.label)), h("small", wrap(`${nameOf(each)} · ${percent(each.shared_leaves)}`)), h("div", open(each)));
  const line = (each) => h("li", passage(each.text ?? each.id), h("div.heading", h("b", wrap(labelText(each.label))), h("small", percent(each.shared_leaves)), open(each)));
  const columns = [["Sample", open], ["Label", (each) => wrap(labelText(each.label))], ["Shared leaves", (each) => percent(each.shared_leaves)], ...valueColumns(samples)];
  const shown = hasRows(status) ? table(columns.map(([name]) => wrap(name)), samples.map((each) => columns.map(([, cell]) => cell(each))))
    : status.input === "text" ? h("ol.lines", samples.map(line)) : h("div.gallery.few", samples.map(tile));
  return card("Most like these samples", "by the share of trees that put them together", shown);
}

const saidIn = (answer) => labelText(answer.abstained ? null : rounded(answer.label ?? answer.labels ?? answer.value)) ?? "Abstains";

function verdict(answer) {
  const isNovel = answer.novelty > NOVEL;
  const novelty = h(isNovel ? "span.chip.warn" : "span.chip", `${isNovel ? "unlike what it knows" : "familiar"} · novelty ${answer.novelty.toFixed(2)}`);
  const range = answer.interval ? `90% interval: ${answer.interval.map(number).join(" to ")}` : answer.note && capital(answer.note);
  return [h("div.heading", h("span.verdict", saidIn(answer)), novelty), range && h("p.soft", range), answer.probabilities && bars(ranked(answer.probabilities))];
}

function predictor(status) {
  const { name } = status, form = panel(), result = h("div.stack");
  let current = null, spotted = null;

  function clear() {
    current = null;
    fill(result, card("Prediction", null, empty("It shows here, with its reasons.")));
  }

  /** `taught` is {news, label, order}, once the sample has been given a label here. */
  async function show(sample, taught = {}) {
    const answer = await api("POST", [name, "predict"], { body: bodyOf(sample), query: { reasons: may("review"), novelty: true, map: spotted && true, top_k: 5, keep: false } });
    if (current !== sample) return;
    const { reasons } = answer, like = h("div");
    if (reasons?.samples.length) similar(status, reasons.samples).then((node) => fill(like, node), (error) => fill(like, h("p.notice", error.message)));
    spotted?.show(answer);
    fill(result, card("Prediction", null, h("div.stack", verdict(answer), unlessMay("push", "teach the right label") || correction(sample, answer, taught))),
      unlessMay("review", "see the reasons"), (reasons?.features || reasons?.parts) && contributions(reasons, "value" in answer), like);
  }

  function correction(sample, answer, { news, label: given, order }) {
    const own = panel(), ticked = answer.labels && (given ?? answer.labels);
    const editor = labelEditor(status, "Wrong? Give the right label", { label: ticked, probabilities: answer.probabilities, order });
    async function learn() {
      const label = await editor.read();
      if (label === null) return;
      await show(sample, { news: `${await teachSample(name, sample, label, { regions: label === "good" ? undefined : spotted?.regions() })} Another label would correct that.`, label, order: editor.order });
    }
    return own.fill(h("form.row", { onsubmit: own.act(learn) }, editor.node, h("button", "Learn it")),
      news && h("p.notice.news", news));
  }

  function typedFields() {
    const fields = sampleForm(status, form, clear), submit = () => (clear(), show((current = fields.read())));
    async function fillIn() {
      clear();
      const { samples } = await api("GET", [name, "samples"]), id = samples[Math.floor(Math.random() * samples.length)]?.id;
      const sample = id && (await api("GET", [name, "samples", id]));
      if (!sample?.features && !sample?.text) throw new Error("The model remembers no sample to fill in.");
      fields.write(sample);
    }
    return h("form.stack", { oninput: clear, onsubmit: form.act(submit) }, fields.node,
      h("div.row", h("button.primary", "Predict"), !status.parts.includes("image") && needing("review", button("Fill in a sample", form.act(fillIn)))));
  }

  /** Of several, each shows with its answer, and can be picked. */
  function imageFields() {
    const preview = h("div.stack"), all = h("div.gallery.few");
    async function pick(image) {
      clear();
      fill(preview);
      const picture = await filePicture(image);
      spotted = status.task === "inspection" ? inspector(name, picture, { crop: status.crop }) : null;
      await show((current = { image }));
      fill(preview, spotted?.node ?? picture, h("small", wrap(image.name)));
    }
    async function tile(image) {
      const picture = Object.assign(await filePicture(image), { className: "", alt: "" });
      const answer = await api("POST", [name, "predict"], { body: bodyOf({ image }), query: { top_k: 1, keep: false } });
      return button([picture, h("b", wrap(saidIn(answer))), h("small", wrap(image.name))], form.act(() => pick(image)), ".stack");
    }
    async function take(files) {
      if (files.length > MAX_IMAGES) throw new Error(`That is ${files.length} files. Drop at most ${MAX_IMAGES}, or use the command liveforest predict.`);
      [all, preview].forEach((node) => fill(node));
      clear();
      if (files.length === 1) return pick(files[0].file);
      for (const { file } of files) all.append(await tile(file).catch((error) => h("p.notice", error.message)));
    }
    return [dropZone(form, "Drop images here, or click to pick some", take, { accept: ANY_IMAGE, multiple: true, "aria-label": "Image" }), preview, all];
  }

  clear();
  const fields = following(h("div.stack"), () => shapeOf(status), (node) => fill(node, status.input === "image" ? imageFields() : typedFields()));
  return h("div.columns", card("Try a sample", ["features", "mixed"].includes(status.input) && "an empty value counts as missing", form.fill(fields)), result);
}

export function predict(status) {
  const nothing = () => empty(["It has learnt nothing yet. ", h("a", { href: `#/models/${status.name}/teach` }, "Teach it first.")]);
  const canAnswer = () => status.classes.length > 0 || status.samples_remembered > 0;
  return { node: following(h("div"), canAnswer, (node) => fill(node, canAnswer() ? predictor(status) : nothing())) };
}
