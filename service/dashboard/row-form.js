// The fields in which one row of features is typed.

import { field, h, wrap } from "./dom.js";
import { asTyped } from "./text.js";

const splitRow = (text) => text.replace(/^\s*\[|\]\s*$/g, "").split(text.includes("\t") ? "\t" : /[,;]/);

/** Only for columns without a type. Otherwise the service reads a cell, as it does from every other door.
 *  What may have a thousands separator is left to it here too. */
function guessed(cell) {
  const text = cell.replace(/^([-+]?\d+),(?!\d{3}$)(\d+)$/, "$1.$2");
  return Number.isFinite(+text) ? +text : cell;
}

function namedForm({ features, columns }) {
  const inputs = features.map(() => h("input")), types = new Map(Object.entries(columns));
  const write = (cells) => inputs.forEach((input, i) => (input.value = (types.get(features[i]) === "number" ? asTyped(cells[i]) : cells[i]) ?? ""));
  const cellOf = (name, text) => (text === "" ? null : types.has(name) ? text : guessed(text));

  /** A whole row that is pasted into the first field fills them all. */
  function onpaste(event) {
    const cells = splitRow(event.clipboardData.getData("text").replace(/[\r\n]+$/, ""));
    if (event.target !== inputs[0] || cells.length !== inputs.length || cells.length < 3) return;
    event.preventDefault();
    write(cells);
    event.target.dispatchEvent(new Event("input", { bubbles: true }));
  }

  const fields = features.map((name, i) => h("label", { title: name }, wrap(name), Object.assign(inputs[i], { placeholder: types.get(name) ?? "" })));
  return {
    node: h("div.fields.scroll", { onpaste }, fields),
    read: () => Object.fromEntries(features.map((name, i) => [name, cellOf(name, inputs[i].value.trim())])),
    write: (given) => write(Array.isArray(given) ? given : features.map((name) => (Object.hasOwn(given, name) ? given[name] : null))),
  };
}

function listForm({ n_features }) {
  const text = h("textarea", { rows: 8 });
  function read() {
    const cells = splitRow(text.value).map((cell) => cell.trim());
    if (cells.length !== n_features) throw new Error(`That is ${cells.length} values, but the model takes ${n_features}.`);
    return cells.map((cell) => (cell === "" ? null : guessed(cell)));
  }
  return { node: field(`${n_features} values, with commas between`, text), read, write: (given) => (text.value = given.join(", ")) };
}

/** {node, read(), write(features)} */
export const rowForm = (status) => (status.features ? namedForm(status) : listForm(status));
