// One remembered sample, with the ways to correct, pin and delete it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask, showOver } from "./dialog.js";
import { button, wrap, featureTable, h, passage, toast } from "./dom.js";
import { storedInspector } from "./inspection.js";
import { needing } from "./key.js";
import { asShown, labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { labelEditor, labelText, taskOf } from "./tasks.js";
import { asTyped, cellsOf, nameOf, otherMetadata, percent, when } from "./text.js";

const FITS = { narrow: 17, prose: 32 }; // letters of a label, in a card's field

/** Whole, over the page. */
export function openSample(status, sample, onChange = () => null) {
  const dialog = showOver(nameOf(sample), sampleCard(status, sample, (now) => (onChange(now), now || dialog.close()), null, true));
}

/** `onChange` gets the sample as it now is, or null once it is deleted. `chooser` is its tick box in a list. */
export function sampleCard(status, sample, onChange, chooser, isWhole = false) {
  const { name, input } = status, task = taskOf(status);
  const own = panel("article.card"), path = [name, "samples", sample.id];
  let order = []; // of the tick boxes

  /** Whatever comes of it, the card then shows what is known of the sample. */
  const change = (work) => own.act((event) => work(event).finally(draw));

  async function relabel(label) {
    const regions = label === "good" ? undefined : spotted?.regions();
    const { now, isMine } = await labelIfUnchanged(name, sample, label, sample.label, regions);
    if (now === null) throw new Error("This sample has been deleted, or a newer one has taken its id. Your label was not stored.");
    const anew = regions && isMine && { regions, learned_at: null }; // With new boxes it is learnt again.
    onChange((sample = { ...sample, label: now, suggested: null, ...anew }));
    draw();
    if (!isMine) throw new Error(`Someone else has just made it ${labelText(now)}. Change it again to replace that.`);
    toast(`Corrected to ${labelText(now)}.`);
  }

  async function togglePin() {
    await api("PATCH", path, { body: { pinned: !sample.pinned } });
    onChange((sample = { ...sample, pinned: !sample.pinned, suggested: null }));
  }

  async function remove() {
    if (!(await ask(h("p", `Delete ${nameOf(sample)}, and erase its original?`), { Delete: () => api("POST", [name, "dashboard-delete"], { body: asShown(sample) }) }))) return;
    onChange(null);
  }

  async function open() {
    const { features } = input === "mixed" ? await api("GET", path) : {};
    openSample(status, { ...sample, features }, (now) => (now && ((sample = now), draw()), onChange(now)));
  }

  const spotted = isWhole && task === "inspection" ? storedInspector(name, sample) : null;
  const hasImage = input === "image" || (status.parts.includes("image") && !status.columns.image);
  const top = [spotted?.node ?? (hasImage && storedPicture(name, sample.id, { selector: isWhole ? "img.large" : "img" })), sample.text && passage(sample.text),
    isWhole && ["features", "mixed"].includes(input) && featureTable(cellsOf(sample))];

  /** What is typed counts only with Enter or Save, and Esc takes it back. */
  function labelForm(fields, read) {
    const save = h("button.small.primary", { hidden: !spotted }, "Save");
    const onsubmit = own.act(async () => {
      const label = await read();
      if (label !== null) await relabel(label);
    });
    const oninput = ({ target }) => target.type === "checkbox" || (save.hidden = false);
    return h("form.stack", { onsubmit, oninput, onkeydown: ({ key }) => key === "Escape" && !isWhole && draw() }, fields, save);
  }

  /** Each tick counts at once. */
  function labelField() {
    const named = `Label of ${nameOf(sample)}`;
    if (task !== "multilabel") {
      const typed = h("input", { value: asTyped(sample.label), list: "classes", required: true, "aria-label": named });
      return labelForm([String(sample.label).length > (sample.text || isWhole ? FITS.prose : FITS.narrow) && h("b", wrap(sample.label)), typed], () => (task === "regression" ? typed.value.trim() : meantLabel(typed.value, status)));
    }
    const editor = labelEditor(status, named, { label: sample.label, order }), tick = change(() => relabel(editor.ticked()));
    order = editor.order;
    return labelForm(h("div", { onchange: (event) => event.target.type === "checkbox" && tick(event) }, editor.node), editor.read);
  }

  function draw() {
    const { pinned } = sample, suggested = sample.suggested != null;
    return own.fill(top, labelField(),
      suggested && button(wrap(`Make it ${labelText(sample.suggested)}`), change(() => relabel(sample.suggested)), ".small.primary"),
      suggested && h("small", task === "regression" ? `${percent(sample.support)} of errors are as large` : `${percent(sample.support)} of its neighbours agree with its label`),
      h("small", wrap([isWhole ? `id ${sample.id}` : nameOf(sample), isWhole && when(sample.learned_at), otherMetadata(sample)].filter(Boolean).join(" · "))),
      h("div.row.centred", chooser, hasImage && !isWhole && button("Open", own.act(open), ".small"),
        h("button.small", { "aria-pressed": String(pinned), onclick: change(togglePin) }, pinned ? "Pinned" : suggested ? "Right, pin it" : "Pin"),
        needing("admin", button("Delete", own.act(remove), ".small.danger"))));
  }

  return draw();
}
