// Creating a model.

import { panel } from "./action.js";
import { api } from "./api.js";
import { field, h } from "./dom.js";
import { TASKS } from "./tasks.js";

function parseName(text) {
  if (/^[A-Za-z0-9][A-Za-z0-9._-]*$/.test(text)) return text;
  throw new Error("A name starts with a letter or a digit, and has only the letters A to Z, digits, dots, dashes and underscores.");
}

function parseCrop(text) {
  if (!text) return null;
  const crop = text.split(/[\s,]+/).map(Number), [left, top, right, bottom] = crop;
  if (crop.length === 4 && 0 <= left && left < right && right <= 1 && 0 <= top && top < bottom && bottom <= 1) return crop;
  throw new Error("A crop is four numbers from 0 to 1: left, top, right and bottom. For the middle half, write 0.25, 0, 0.75, 1.");
}

export function newModel() {
  const form = panel("div.card.narrow");
  const name = h("input", { required: true, maxlength: 64, placeholder: "line-3", autofocus: true });
  const input = h("select", { onchange: () => (forImages.hidden = !takesImages()) },
    h("option", { value: "image" }, "Images"), h("option", { value: "features" }, "Rows of a table, or vectors"),
    h("option", { value: "text" }, "Text"), h("option", { value: "mixed" }, "Any of images, text and columns together"));
  const task = h("select", Object.entries(TASKS).map(([value, text]) => h("option", { value }, text)));
  const takesImages = () => ["image", "mixed"].includes(input.value);
  const backbone = h("select", h("option", { value: "" }, "The server's default"), h("option", { value: "resnet18.a1_in1k" }, "ResNet-18, the fast choice"));
  const crop = h("input", { placeholder: "0.25, 0, 0.75, 1" });
  const forImages = h("div.stack", field("Backbone", backbone), field("Crop, if any: left, top, right and bottom as shares of the image", crop));
  const auto = h("select", h("option", { value: "auto" }, "Tune, and promote what is better"),
    h("option", { value: "manual" }, "Tune, and wait for my approval"), h("option", { value: "off" }, "Tune only when I ask"));

  async function create() {
    const model = parseName(name.value.trim());
    const images = takesImages() && { backbone: backbone.value || null, crop: parseCrop(crop.value.trim()) };
    const tuning = auto.value === "off" ? { auto: false } : { approval: auto.value };
    if ((await api("GET", [])).models.some((each) => each.name === model)) throw new Error(`There is already a model ${model}.`);
    await api("PUT", [model], { body: { input: input.value, task: task.value === "classification" ? null : task.value, tuning, ...images } });
    location.hash = `#/models/${model}/teach`;
  }

  form.fill(h("form.stack", { onsubmit: form.act(create) }, field("Name", name), field("It learns from", input), forImages, field("It answers with", task),
    field("Tuning", auto), h("div", h("button.primary", "Create model"))));
  return { node: h("div.stack", h("h1", "New model"), form.node) };
}
