import { api } from "./api.js";
import { field, h } from "./dom.js";

export function newModel() {
  const name = h("input", { required: true, maxlength: 64, placeholder: "line-3", autofocus: true });
  const input = h("select", { onchange: () => (forImages.hidden = input.value !== "image") },
    h("option", { value: "image" }, "Images"), h("option", { value: "features" }, "Rows of a table, or vectors"));
  const backbone = h("select", h("option", { value: "" }, "The server's default"), h("option", { value: "resnet18.a1_in1k" }, "ResNet-18, the fast choice"));
  const crop = h("input", { placeholder: "0.25, 0, 0.75, 1" });
  const forImages = h("div.stack", field("Backbone", backbone), field("Crop, if any: left, top, right and bottom as shares of the image", crop));
  const auto = h("select", h("option", { value: "auto" }, "Tune, and promote what is better"),
    h("option", { value: "manual" }, "Tune, and wait for my approval"), h("option", { value: "off" }, "Tune only when I ask"));

  async function create() {
    const { models } = await api("GET", []), model = name.value.trim();
    if (models.some((each) => each.name === model)) throw new Error(`There is already a model ${model}.`);
    const images = { backbone: backbone.value || null, crop: crop.value.trim() ? crop.value.split(",") : null };
    const tuning = auto.value === "off" ? { auto: false } : { approval: auto.value };
    await api("PUT", [model], { body: { input: input.value, tuning, ...(input.value === "image" && images) } });
    location.hash = `#/models/${model}/teach`;
  }

  const form = h("form.card.stack.narrow", { onsubmit: create }, field("Name", name), field("It learns from", input), forImages,
    field("Tuning", auto), h("div", h("button.primary", "Create model")));
  return { node: h("div.stack", h("h1", "New model"), form) };
}
