// The fields in which one sample is given: its image, its texts and its columns, whichever the model takes.

import { api } from "./api.js";
import { wrap, field, fill, h } from "./dom.js";
import { ANY_IMAGE, dropZone } from "./drop.js";
import { filePicture } from "./pictures.js";
import { rowForm } from "./row-form.js";
import { labelText } from "./tasks.js";

/** What is sent for {features, image, text}, and any further fields. */
export function bodyOf({ features, image, text }, more = {}) {
  if (!image) return { features, text, ...more };
  const form = new FormData(), asJson = (value) => (value === undefined || typeof value === "string" ? value : JSON.stringify(value));
  const fields = { image, text, features: asJson(features), ...more, label: asJson(more.label), regions: asJson(more.regions), metadata: asJson({ file: image.name, ...more.metadata }) };
  Object.entries(fields).forEach((pair) => pair[1] !== undefined && form.append(...pair));
  return form;
}

/** If the model has this sample, that one is corrected. Returns a sentence that says what happened. */
export async function teachSample(model, sample, label, more = {}) {
  const { learned, corrected } = await api("POST", [model, "dashboard-teach"], { body: bodyOf(sample, { label, ...more }) });
  if (!learned) return `Stored, but not yet learnt, as ${labelText(label)}.`;
  return corrected ? `The model had this sample. It is now labelled ${labelText(label)}.` : `Learnt as ${labelText(label)}.`;
}

/** Which fields the model's samples have. */
export function shapeOf(status) {
  const isOpen = status.input === "mixed" && !status.parts.length && !status.n_features; // It may yet get any part.
  const named = status.parts.filter((part) => part !== "image" || status.columns.image === "text");
  const names = named.length || !(isOpen || ["text", null].includes(status.input)) ? named : ["text"];
  const takesImage = isOpen || status.input === "image" || (status.parts.includes("image") && !named.includes("image"));
  return { names, takesImage, columns: status.n_features ? (status.features ?? status.n_features) : null };
}

/** {node, read(), write(sample)}. `owner` is the panel, and `onPick` is called for any file. */
export function sampleForm(status, owner, onPick = () => null) {
  const { names, takesImage } = shapeOf(status);
  const areas = names.map(() => h("textarea", { rows: 4, dir: "auto" })), row = status.n_features && rowForm(status), preview = h("div.stack");
  let image;

  async function take([{ file }]) {
    fill(preview);
    image = undefined;
    onPick();
    const picture = await filePicture(file);
    image = file;
    fill(preview, picture, h("small", wrap(file.name)));
  }

  function read() {
    const texts = new Map(names.map((name, i) => [name, areas[i].value.trim() || null])), text = texts.get("text") ?? undefined;
    texts.delete("text");
    const cells = row ? row.read() : undefined, features = texts.size && !Array.isArray(cells) ? { ...cells, ...Object.fromEntries(texts) } : cells;
    if (!image && !text && Object.values(features ?? {}).every((cell) => cell === null)) throw new Error("The sample is empty. Fill it in first.");
    return { features, image, text };
  }

  function write({ features, text }) {
    if (row) row.write(features ?? {});
    names.forEach((name, i) => (areas[i].value = (Object.hasOwn(features ?? {}, name) ? features[name] : name === "text" || names.length === 1 ? text : "") ?? ""));
  }

  const node = [
    takesImage && [dropZone(owner, "Drop an image here, or click to pick one", take, { accept: ANY_IMAGE, "aria-label": "Image" }), preview],
    names.map((name, i) => field(name === "text" ? "Text" : name, areas[i])), row ? row.node : null,
  ];
  return { node, read, write };
}
