// What the service says of a model's columns: their types, and why its data may not work.

import { card, caution, wrap, h, table } from "./dom.js";
import { capital, plain } from "./text.js";

/** Labels that look alike are left to the pages, which have a button for them. */
export function warningNotices(warnings) {
  return warnings.filter((text) => !text.includes("liveforest classes merge")).map((text) => caution(capital(plain(text))));
}

export function columnsCard({ columns, label_column }) {
  const rows = Object.entries(columns).map(([column, type]) => [wrap(column), type]);
  return rows.length > 0 && card("Columns", label_column && `the label is ${label_column}`, table(["Column", "Type"], rows),
    h("small", "To change the type of a column that has been learnt, teach a new model, or reset this one."));
}
