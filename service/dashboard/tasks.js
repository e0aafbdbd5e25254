// What differs between the tasks: how a label is shown, and how one is given.

import { clip, field, h } from "./dom.js";
import { classList, meantLabel } from "./labels.js";
import { percent, ranked } from "./text.js";

export const TASKS = { classification: "One class", regression: "A number", multilabel: "Several labels" };
export const taskOf = (status) => status.task ?? "classification";
export const number = (value) => (value == null ? "–" : value.toLocaleString("en-US", { maximumSignificantDigits: Math.max(4, Math.min(15, `${Math.trunc(Math.abs(value))}`.length)) }));
export const labelText = (label) => (Array.isArray(label) ? label.join(", ") || "no label" : typeof label === "number" ? number(label) : label);

function oneClass({ classes }, name, label) {
  const input = h("input", { list: "classes", required: true, value: label });
  return { node: [field(name, input), classList(classes)], read: () => meantLabel(input.value, classes) };
}

/** The service reads what is typed, as it does a table's cell. */
function aNumber(status, name, label) {
  const input = h("input", { inputmode: "decimal", required: true, value: label });
  return { node: field(name, input), read: async () => input.value.trim() };
}

function severalLabels({ classes }, name, label, probabilities = {}) {
  const given = label ?? [], names = [...new Set([...given, ...ranked(probabilities).map(([each]) => each), ...classes])];
  const boxes = names.map((value) => h("input", { type: "checkbox", value, checked: given.includes(value) })), other = h("input");
  const ticks = boxes.map((box) => h("label.tick", box, clip(box.value), Object.hasOwn(probabilities, box.value) && h("small", percent(probabilities[box.value]))));
  async function read() {
    const typed = other.value.trim() ? [await meantLabel(other.value, classes)] : [];
    return typed.includes(null) ? null : [...new Set([...boxes.filter((box) => box.checked).map((box) => box.value), ...typed])];
  }
  return { node: h("div.stack.wide", h("div.ticks.scroll", { role: "group", "aria-label": name }, ticks), field("A new label", other)), read };
}

const EDITORS = { classification: oneClass, regression: aNumber, multilabel: severalLabels };

/** {node, read()}. That gives the label, or null if the user has cancelled. */
export const labelEditor = (status, name, label = null, probabilities = {}) => EDITORS[taskOf(status)](status, name, label, probabilities);
