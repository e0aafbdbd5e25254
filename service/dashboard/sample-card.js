// One remembered sample, with the ways to correct, pin and delete it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, clip, featureTable, h, passage, toast } from "./dom.js";
import { needing } from "./key.js";
import { labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { labelEditor, labelText, taskOf } from "./tasks.js";
import { nameOf, otherMetadata, percent, when } from "./text.js";

export function sampleCard(status, sample, onDeleted = () => null) {
  const { name, input, classes } = status, task = taskOf(status);
  const own = panel("article.card"), path = [name, "samples", sample.id];

  /** Whatever comes of it, the card then shows what is known of the sample. */
  const change = (work) => own.act((event) => work(event).finally(draw));

  async function relabel(typed) {
    const label = task === "classification" ? await meantLabel(typed, classes) : typed;
    if (label === null) return;
    const { now, isMine } = await labelIfUnchanged(name, sample.id, label, sample.label);
    sample = { ...sample, label: now, suggested: null };
    if (!isMine) throw new Error(`Someone else has just made it ${labelText(now)}. Change it again to replace that.`);
    toast(`Corrected to ${labelText(now)}.`);
  }

  async function togglePin() {
    await api("PATCH", path, { body: { pinned: !sample.pinned } });
    sample = { ...sample, pinned: !sample.pinned, suggested: null };
  }

  async function remove() {
    if (!(await ask(h("p", `Delete ${nameOf(sample)}, and erase its original?`), { Delete: () => api("DELETE", path) }))) return;
    own.node.remove();
    onDeleted();
  }

  const showValues = async () => ask(featureTable((await api("GET", path)).features), {}, "Close");
  const picture = (input === "image" || (status.parts.includes("image") && !status.columns.image)) && storedPicture(name, sample.id);
  const top = [picture, sample.text && passage(sample.text), ["features", "mixed"].includes(input) && button("Show values", own.act(showValues), ".small")];

  /** Each tick counts at once. */
  function labelField() {
    const named = `Label of ${nameOf(sample)}`, editor = task === "multilabel" && labelEditor(status, named, sample.label);
    if (editor) return h("div", { onchange: change(async () => relabel(await editor.read())) }, editor.node);
    return h("input", { value: sample.label, list: "classes", "aria-label": named, onchange: change(({ target }) => relabel(target.value)) });
  }

  function draw() {
    const { pinned } = sample, suggested = sample.suggested != null;
    return own.fill(top, labelField(),
      suggested && button(clip(`Make it ${labelText(sample.suggested)}`), change(() => relabel(sample.suggested)), ".small.primary"),
      suggested && h("small", task === "regression" ? `${percent(sample.support)} of errors are as large` : `${percent(sample.support)} of its neighbours agree with its label`),
      h("small", h("span.clip", { title: `${nameOf(sample)}\nid ${sample.id}\n${when(sample.learned_at)}` }, nameOf(sample)), clip(otherMetadata(sample))),
      h("div.row",
        h("button.small", { "aria-pressed": String(pinned), onclick: change(togglePin) }, pinned ? "Pinned" : suggested ? "Right, pin it" : "Pin"),
        needing("admin", button("Delete", own.act(remove), ".small.danger"))));
  }

  return draw();
}
