// What differs between the tasks: how a label is shown, and how one is given.

import { wrap, field, h } from "./dom.js";
import { classList, meantLabel, splitLabels } from "./labels.js";
import { following } from "./state.js";
import { asTyped, percent, ranked } from "./text.js";

export const TASKS = { classification: "One class", regression: "A number", multilabel: "Several labels" };
export const taskOf = (status) => status.task ?? "classification";
export const number = (value) => (value == null ? "–" : value.toLocaleString("en-US", { maximumSignificantDigits: Math.max(4, Math.min(15, `${Math.trunc(Math.abs(value))}`.length)) }));
export const labelText = (label) => (Array.isArray(label) ? label.join(", ") || "no label" : typeof label === "number" ? label.toLocaleString("en-US", { maximumSignificantDigits: 15 }) : label);
/** An estimate of the model's, with no more digits than `number` shows. */
export const rounded = (said) => (typeof said === "number" ? +number(said).replaceAll(",", "") : said);

function oneClass(status, name, { label }) {
  const input = h("input", { list: "classes", required: true, value: label });
  return { node: [field(name, input), classList(status)], read: () => meantLabel(input.value, status) };
}

export const VERDICTS = ["good", "defect"];

function goodOrDefect(status, name, shown) {
  return oneClass({ renamed: status.renamed, get classes() { return [...new Set([...VERDICTS, ...status.classes])]; } }, name, shown);
}

/** The service reads what is typed, as it does a table's cell. */
function aNumber(status, name, { label }) {
  const input = h("input", { inputmode: "decimal", required: true, value: asTyped(label) });
  return { node: field(name, input), read: async () => input.value.trim() };
}

const N_UNFOLDED = 9;

function severalLabels(status, name, { label, probabilities = {}, order = [], keyed = false }) {
  const given = label ?? [], boxes = [], names = [], other = h("input");
  const first = h("div.ticks", { role: "group", "aria-label": name }), rest = h("div.ticks"), folded = h("details", { hidden: true }, h("summary", "Other labels"), rest);
  function add(value) {
    const box = h("input", { type: "checkbox", value, checked: given.includes(value) }), n = boxes.push(box);
    names.push(value);
    (n <= N_UNFOLDED || box.checked ? first : rest).append(h("label.tick", box, keyed && n <= N_UNFOLDED && h("kbd", n), wrap(value),
      Object.hasOwn(probabilities, value) && h("small", percent(probabilities[value]))));
    folded.hidden = !rest.children.length;
  }
  const all = () => new Set([...order, ...given, ...ranked(probabilities).map(([each]) => each), ...status.classes]);
  following(first, () => status.classes, () => all().forEach((each) => names.includes(each) || add(each)));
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
  return { node: h("div.stack.wide", first, folded, field(["A new label ", keyed && h("kbd", "N")], other)), read, ticked, boxes, order: names };
}

const EDITORS = { classification: oneClass, inspection: goodOrDefect, regression: aNumber, multilabel: severalLabels };

/** {node, read()}. That gives the label, or null if the user has cancelled. `shown` may have a `label`, `probabilities`,
 *  and the `order` of the editor whose place this one takes, so that no tick box moves. */
export const labelEditor = (status, name, shown = {}) => EDITORS[taskOf(status)](status, name, shown);
