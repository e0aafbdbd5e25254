// A table's first rows under a type for each column, and how its columns differ from the model's.

import { wrap, h, options } from "./dom.js";
import { few } from "./text.js";

const TYPES = ["number", "category", "date", "text", "ignored"];

/** The service matches a table's columns to the model's in any case. */
export const inAnyCase = (names, name) => names.find((each) => each === name) ?? names.find((each) => each.toLowerCase() === name.toLowerCase());

/** As it is understood and, if that differs, as it is written. */
function cellOf(written, value) {
  if (value?.problem) return h("td.unread", { title: value.problem }, wrap(written), h("small", "not understood"));
  const text = Array.isArray(value) ? value.join(" | ") : String(value ?? "");
  return h("td", wrap(text || "–"), !["", text].includes(written.trim()) && h("small", wrap(written)));
}

/** `choose(column)` makes the handler for a change of its type. A type that the model has already is fixed. */
export function tablePreview({ columns, types, preview, understood }, label, status, choose) {
  const [proposed, fixed] = [Object.keys(types), Object.keys(status.columns)];
  const typeOf = columns.map((column) => (column === label ? null : types[inAnyCase(proposed, column)]));

  function heading(column, i) {
    const isFixed = inAnyCase(fixed, column) !== undefined, title = isFixed && "The model already has this column, with this type.";
    const picker = typeOf[i] && h("select", { "aria-label": `Type of ${column}`, disabled: isFixed, title, onchange: choose(column) }, options(TYPES, typeOf[i]));
    return h("th", wrap(column), column === label ? h("span.chip", "label") : picker);
  }

  const row = (cells, i) => h("tr", cells.map((cell, j) => (typeOf[j] === "ignored" ? h("td.ignored", wrap(cell)) : cellOf(cell, understood[i][j]))));
  return h("div.scroll", h("table.preview", h("thead", h("tr", columns.map(heading))), h("tbody", preview.map(row))));
}

/** Sentences, or none if the table is like those that the model has learnt. */
export function differences(columns, label, status, unlabelled) {
  if (!status.features?.length) return [];
  const given = columns.filter((column) => column !== label), known = [...status.features, ...Object.keys(status.columns)];
  const lacking = status.features.filter((name) => inAnyCase(given, name) === undefined);
  const added = given.filter((name) => inAnyCase(known, name) === undefined);
  const hasOtherLabel = !unlabelled && status.label_column && inAnyCase([label], status.label_column) === undefined;
  return [
    hasOtherLabel && `The model's labels came from the column ${status.label_column}, not ${label}.`,
    lacking.length > 0 && `The table lacks the model's ${few(lacking)}.`,
    added.length > 0 && `It would add ${few(added)} to the model.`,
  ].filter(Boolean);
}

/** The model's own label column, or else one of those that could be: one named so, a first table's last, or the only one that is new. */
export function likelyLabel({ label_choices: columns, label_guesses: guesses }, status) {
  if (status.label_column) return inAnyCase(columns, status.label_column) ?? null;
  const unknown = guesses.filter((column) => inAnyCase([...(status.features ?? []), ...status.parts], column) === undefined);
  const named = inAnyCase(columns, "label") ?? unknown.find((column) => /^(labels|class|target)$/i.test(column));
  return named ?? (!status.features?.length || unknown.length === 1 ? unknown.at(-1) : null) ?? null;
}
