// Creating a model, from whatever the user has to start with.
import { panel } from "./action.js";
import { api } from "./api.js";
import { field, fill, h } from "./dom.js";
import { namesField } from "./names.js";
import { TASKS } from "./tasks.js";
import { parseBox } from "./text.js";

const INPUTS = { image: "Images", features: "Rows of a table, or vectors", text: "Text", mixed: "Any of images, text and columns together" };
const WAYS = {
  labels: { title: "Labelled data", about: "A table with a label column, or a folder for each class.", inputs: Object.keys(INPUTS) },
  names: { title: "Names and a pile", about: "The names of your classes, and texts or images without labels.", inputs: ["text", "image"] },
  good: { title: "Good parts", about: "Photos of good parts alone. It finds what differs, and shows where.", inputs: ["image"] },
};

function parseName(text) {
  if (/^[A-Za-z0-9][A-Za-z0-9._-]*$/.test(text)) return text;
  throw new Error("A name starts with a letter or a digit, and has only the letters A to Z, digits, dots, dashes and underscores.");
}

const choices = (texts) => Object.entries(texts).map(([value, text]) => h("option", { value }, text));

export function newModel() {
  const form = panel("div.card"), names = namesField();
  const name = h("input", { required: true, maxlength: 64, placeholder: "line-3" }), input = h("select", { onchange: drawFields });
  const task = h("select", choices(TASKS)), crop = h("input", { placeholder: "0.25, 0, 0.75, 1" });
  const backbone = h("select", choices({ "": "The server's default", "resnet18.a1_in1k": "ResNet-18, the fast choice" }));
  const auto = h("select", choices({ auto: "Tune, and promote what is better", manual: "Tune, and wait for my approval", off: "Tune only when I ask" }));
  const takesImages = () => ["image", "mixed"].includes(input.value);
  let way;

  // Each field, when it applies, and the settings that it gives.
  const fields = [
    [field("It learns from", input), () => way !== "good", () => ({ input: input.value })],
    [names.node, () => way === "names", () => ({ classes: names.read() })],
    [field("Backbone", backbone), () => way === "labels" && takesImages(), () => ({ backbone: backbone.value || null })],
    [field("Crop, if any: left, top, right and bottom as shares of the image", crop), takesImages, () => ({ crop: crop.value.trim() ? parseBox(crop.value, "A crop") : null })],
    [field("It answers with", task), () => way === "labels", () => ({ task: task.value === "classification" ? null : task.value })],
    [field("Tuning", auto), () => way !== "good", () => ({ tuning: auto.value === "off" ? { auto: false } : { approval: auto.value } })],
  ];

  function drawFields() {
    fields.forEach(([node, applies]) => (node.hidden = !applies()));
  }

  function choose(chosen) {
    way = chosen;
    fill(input, choices(Object.fromEntries(WAYS[way].inputs.map((each) => [each, INPUTS[each]]))));
    drawFields();
  }

  async function create() {
    const model = parseName(name.value.trim()), given = fields.filter(([, applies]) => applies()).map(([, , read]) => read());
    if ((await api("GET", [])).models.some((each) => each.name === model)) throw new Error(`There is already a model ${model}.`);
    await api("PUT", [model], { body: Object.assign(way === "good" ? { input: "image", task: "inspection" } : {}, ...given) });
    location.hash = `#/models/${model}/teach${way === "names" ? "?unlabelled=yes" : ""}`;
  }

  const ways = Object.entries(WAYS).map(([value, { title, about }], i) =>
    h("label.way", h("input", { type: "radio", name: "way", checked: !i, onchange: () => choose(value) }), h("b", title), h("small", about)));
  form.fill(h("form.stack", { onsubmit: form.act(create) }, h("h2", { id: "ways" }, "What do you start with?"), h("div.ways", { role: "radiogroup", "aria-labelledby": "ways" }, ways),
    h("div.stack.narrow", field("Its name", name), fields.map(([node]) => node)), h("div", h("button.primary", "Create model"))));
  choose("labels");
  return { node: h("div.stack", h("h1", "New model"), form.node) };
}
