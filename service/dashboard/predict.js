// Trying a prediction, and seeing its reasons.

import { api, picture, storedPicture } from "./api.js";
import { bars } from "./charts.js";
import { button, card, classList, clip, dropZone, empty, field, fill, h, percent, ranked, table, toast } from "./dom.js";

const MAX_FIELDS = 48, N_CONTRIBUTIONS = 10, NOVEL = 0.5;

export function predict({ name, input, features, n_features, classes }) {
  if (!classes.length) return { node: empty(["It has learnt nothing yet. ", h("a", { href: `#/models/${name}/teach` }, "Teach it first.")]) };
  const result = h("div.stack", card("Prediction", null, empty("It shows here, with its reasons."))), preview = h("div");

  function similar(samples) {
    if (input !== "image") return table(["Sample", "Label", "Shared leaves"], samples.map((each) => [clip(each.id), clip(each.label), percent(each.shared_leaves)]));
    return h("div.gallery.few", samples.map((each) => h("div", { title: each.id }, storedPicture(name, each.id), clip(each.label), h("small", percent(each.shared_leaves)))));
  }

  function contributions({ features, baseline }) {
    const rows = Object.entries(features).sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, N_CONTRIBUTIONS);
    const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(100 * value).toFixed(1)}`;
    return card("What each feature adds", `in points, from ${percent(baseline)} for a typical sample`, bars(rows, signed, Math.abs(rows[0][1]) || 1));
  }

  async function run(bodyWith) {
    const answer = await api("POST", [name, "predict"], { body: bodyWith({}), query: { reasons: true, novelty: true, top_k: 5 } });
    const label = h("input", { list: "classes", required: true });
    async function learn() {
      await api("POST", [name, "samples"], { body: bodyWith({ label: label.value.trim() }), query: { wait: true } });
      toast(`Learnt as ${label.value.trim()}.`);
      await run(bodyWith);
    }
    const novelty = h(answer.novelty > NOVEL ? "span.chip.warn" : "span.chip", `${answer.novelty > NOVEL ? "unlike what it knows" : "familiar"} · novelty ${answer.novelty.toFixed(2)}`);
    fill(result,
      card("Prediction", null, h("div.stack", h("div.heading", h("span.verdict", answer.label ?? "Abstains"), novelty), bars(ranked(answer.probabilities)),
        h("form.row", { onsubmit: learn }, field("Wrong? Give the right label", label), classList(classes), h("button", "Learn it")))),
      answer.reasons.features && contributions(answer.reasons),
      card("Most like these samples", "by the share of trees that put them together", similar(answer.reasons.samples)));
  }

  function imageForm() {
    const take = ([{ file }]) => {
      fill(preview, picture(file, "img.large"));
      return run((more) => Object.entries({ image: file, ...more }).reduce((form, pair) => (form.append(...pair), form), new FormData()));
    };
    return h("div.stack", dropZone("Drop an image here, or click to pick one", take, { accept: "image/*", "aria-label": "Image" }), preview);
  }

  function featureForm() {
    const inputs = features?.length <= MAX_FIELDS ? features.map(() => h("input")) : null, text = h("textarea", { rows: 8 });
    function values() {
      const cells = inputs?.map((each) => each.value) ?? text.value.replace(/^\s*\[|\]\s*$/g, "").split(/[,;\t]/);
      if (cells.length !== n_features) throw new Error(`That is ${cells.length} values, but the model takes ${n_features}.`);
      const typed = cells.map((cell) => cell.trim().replace(/^([-+]?\d+),(\d+)$/, "$1.$2")).map((cell) => (cell === "" ? null : Number.isFinite(+cell) ? +cell : cell));
      return features ? Object.fromEntries(features.map((feature, i) => [feature, typed[i]])) : typed;
    }
    async function example() {
      const { samples } = await api("GET", [name, "samples"]), { id } = samples[Math.floor(Math.random() * samples.length)];
      const given = (await api("GET", [name, "samples", id])).features ?? [];
      const cells = (features?.map((feature) => given[feature]) ?? given).map((cell) => (typeof cell === "number" ? cell : ""));
      inputs?.forEach((each, i) => (each.value = cells[i]));
      text.value = cells.join(", ");
    }
    const onsubmit = () => ((given) => run((more) => ({ features: given, ...more })))(values());
    return h("form.stack", { onsubmit },
      inputs ? h("div.fields", features.map((feature, i) => field(feature, inputs[i]))) : field(`${n_features} values, with commas between`, text),
      h("div.row", h("button.primary", "Predict"), button("Fill in a sample", example)));
  }

  return { node: h("div.columns", card("Try a sample", input !== "image" && "an empty value counts as missing", input === "image" ? imageForm() : featureForm()), result) };
}
