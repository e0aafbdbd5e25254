// Typing and correcting labels, and noticing those that differ only in case or spaces.

import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, caution, h, options } from "./dom.js";

const MAX_POINTED_OUT = 20;

/** As in data/spelling.py, a single letter's case is taken as meant. */
function folded(label) {
  const text = label.normalize("NFKC").replace(/\s+/g, "");
  return text.length > 1 ? text.toLowerCase().replace(/\.+$/, "") : text;
}

const isTruth = (label) => /^(true|false)$/i.test(label); // The service makes one class of all spellings of each.

export const classList = (classes) => h("datalist", { id: "classes" }, options(classes));

/** [[first, other]], for each label that looks like an earlier one. */
export function lookalikes(labels) {
  const firsts = new Map(), found = [];
  for (const label of new Set(labels)) {
    if (firsts.has(folded(label))) found.push([firsts.get(folded(label)), label]);
    else firsts.set(folded(label), label);
  }
  return found.slice(0, MAX_POINTED_OUT);
}

/** For samples that are about to be sent. `merge(other, first)` gives those with one label the other. */
export function lookalikeNotices(classes, labels, merge) {
  const fresh = lookalikes([...classes, ...labels]).filter(([, other]) => !classes.includes(other) && !isTruth(other));
  return fresh.map(([first, other]) =>
    caution(`“${first}” and “${other}” look alike, but would be two classes. `, button(`Use “${first}” for both`, () => merge(other, first), ".small")));
}

/** The label that was typed or, if the user prefers it, the class that it looks like. Null if they cancel. */
export async function meantLabel(typed, classes) {
  const label = typed.trim().normalize();
  if (!label) throw new Error("Type a label.");
  const alike = !classes.includes(label) && classes.find((each) => folded(each) === folded(label));
  if (!alike || isTruth(label)) return label;
  return ask(h("p", `There is already a class “${alike}”.`), { [`Use “${alike}”`]: () => alike, [`Make a new class “${label}”`]: () => label });
}

/** Labels a sample if it still has the label that the page showed, or a prediction (`seen` is null) if it still waits.
 *  Returns the label that it has now, or null if it has none. */
export async function labelIfUnchanged(model, id, label, seen) {
  const { label: now, mine: isMine } = await api("POST", [model, "dashboard-label"], { body: { id, label, seen } });
  return { now, isMine };
}
