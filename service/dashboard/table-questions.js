// What the service asks before it reads a table, with answers in place of the command's flags.

import { inAnyCase } from "./table-preview.js";

/** What a cell may leave open, by the name under which it is stated. */
export const FORMATS = {
  decimal: { title: "Decimal mark", type: "number", choices: { ".": "Point, as in 1,234.5", ",": "Comma, as in 1.234,5" } },
  first: { title: "Order in dates", type: "date", choices: { day: "Day first", month: "Month first" } },
};
const AS_TASK = { regression: "Learn it as a number", multilabel: "Learn them as several labels" };

/** {text, answers}, or null if the refusal asks nothing. An answer has its `text`, and a `column`'s `type` or what else it states. */
export function questionIn({ detail, message }, { columns }) {
  const [, key] = detail.match(/ with --(decimal|first) /) ?? [];
  if (key) return { text: `${message.replace(/ Write [^']*$/, "")} Which is meant?`, answers: Object.entries(FORMATS[key].choices).map(([value, text]) => ({ text, [key]: value })) };

  const [, task] = detail.match(/ Give --task (regression|multilabel)/) ?? [];
  if (task) return { text: message, answers: [{ text: AS_TASK[task], task }, { text: "They are classes", task: "classification" }] };

  const [, name, type] = detail.match(/If it is, state --column (.*)=(\w+)\./s) ?? [], column = name && inAnyCase(columns, name);
  if (!column) return null;
  return { text: `${message} Is it known when you predict?`, answers: [{ text: "No, ignore it", column, type: "ignored" }, { text: "Yes, learn it", column, type }] };
}
