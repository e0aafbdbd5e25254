// What differs between the tasks: how a label is shown, and how one is given.

import { clip, field, h } from "./dom.js";
import { classList, meantLabel, splitLabels } from "./labels.js";
import { asTyped, percent, ranked } from "./text.js";

export const TASKS = { classification: "One class", regression: "A number", multilabel: "Several labels" };
export const taskOf = (status) => status.task ?? "classification";
export const number = (value) => (value == null ? "–" : value.toLocaleString("en-US", { maximumSignificantDigits: Math.max(4, Math.min(15, `${Math.trunc(Math.abs(value))}`.length)) }));
export const labelText = (label) => (Array.isArray(label) ? label.join(", ") || "no label" : typeof label === "number" ? number(label) : label);

function oneClass(status, name, { label }) {
  const input = h("input", { list: "classes", required: true, value: label });
  return { node: [field(name, input), classList(status.classes)], read: () => meantLabel(input.value, status) };
}

/** The service reads what is typed, as it does a table's cell. */
function aNumber(status, name, { label }) {
  const input = h("input", { inputmode: "decimal", required: true, value: asTyped(label) });
  return { node: field(name, input), read: async () => input.value.trim() };
}

function severalLabels(status, name, { label, probabilities = {}, order = [] }) {
  const given = label ?? [], names = [...new Set([...order, ...given, ...ranked(probabilities).map(([each]) => each), ...status.classes])];
  const boxes = names.map((value) => h("input", { type: "checkbox", value, checked: given.includes(value) })), other = h("input");
  const ticks = boxes.map((box) => h("label.tick", box, clip(box.value), Object.hasOwn(probabilities, box.value) && h("small", percent(probabilities[box.value]))));
  const ticked = () => boxes.filter((box) => box.checked).map((box) => box.value);
  async function read() {
    const labels = new Set(ticked());
    for (const typed of splitLabels(other.value, status)) {
      const meant = await meantLabel(typed, status);
      if (meant === null) return null;
      labels.add(meant);
    }
    return [...labels];
  }
  return { node: h("div.stack.wide", h("div.ticks.scroll", { role: "group", "aria-label": name }, ticks), field("A new label", other)), read, ticked, order: names };
}

const EDITORS = { classification: oneClass, regression: aNumber, multilabel: severalLabels };

/** {node, read()}. That gives the label, or null if the user has cancelled. `shown` may have a `label`, `probabilities`,
 *  and the `order` of the editor whose place this one takes, so that no tick box moves. */
export const labelEditor = (status, name, shown = {}) => EDITORS[taskOf(status)](status, name, shown);
