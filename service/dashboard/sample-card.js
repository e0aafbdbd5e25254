// One remembered sample, with the ways to correct, pin and delete it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, clip, featureTable, h, toast } from "./dom.js";
import { needing } from "./key.js";
import { labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { nameOf, otherMetadata, percent, when } from "./text.js";

export function sampleCard({ name, input, classes }, sample, onDeleted = () => null) {
  const own = panel("article.card"), path = [name, "samples", sample.id];

  /** Whatever comes of it, the card then shows what is known of the sample. */
  const change = (work) => own.act((event) => work(event).finally(draw));

  async function relabel(typed) {
    const label = await meantLabel(typed, classes);
    if (label === null) return;
    const { now, isMine } = await labelIfUnchanged(name, sample.id, label, sample.label);
    sample = { ...sample, label: now, suggested: null };
    if (!isMine) throw new Error(`Someone else has just made it ${now}. Change it again to replace that.`);
    toast(`Corrected to ${now}.`);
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
  const top = input === "image" ? storedPicture(name, sample.id) : button("Show values", own.act(showValues), ".small");

  function draw() {
    const { label, suggested, pinned } = sample;
    return own.fill(top,
      h("input", { value: label, list: "classes", "aria-label": `Label of ${nameOf(sample)}`, onchange: change(({ target }) => relabel(target.value)) }),
      suggested && button(clip(`Make it ${suggested}`), change(() => relabel(suggested)), ".small.primary"),
      suggested && h("small", `${percent(sample.support)} of its neighbours agree with its label`),
      h("small", h("span.clip", { title: `${nameOf(sample)}\nid ${sample.id}\n${when(sample.learned_at)}` }, nameOf(sample)), clip(otherMetadata(sample))),
      h("div.row",
        h("button.small", { "aria-pressed": String(pinned), onclick: change(togglePin) }, pinned ? "Pinned" : suggested ? "Right, pin it" : "Pin"),
        needing("admin", button("Delete", own.act(remove), ".small.danger"))));
  }

  return draw();
}
