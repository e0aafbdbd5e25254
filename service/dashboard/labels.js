// Typing and correcting labels, and noticing those that differ only in case or spaces.

import { api } from "./api.js";
import { ask } from "./dialog.js";
import { fill, h, options } from "./dom.js";
import { following } from "./state.js";

const MAX_POINTED_OUT = 20;

/** As in data/cells/spelling.py, a single letter's case is taken as meant. */
function folded(label) {
  const text = label.normalize("NFKC").replace(/\s+/g, "");
  return text.length > 1 ? text.toLowerCase().replace(/\.+$/, "") : text;
}

export const isTruth = (label) => /^(true|false)$/i.test(label); // The service makes one class of all spellings of each.

export const classList = (status) => following(h("datalist", { id: "classes" }), () => status.classes, (node) => fill(node, options(status.classes)));

/** [[first, other]], for each label that looks like an earlier one. */
export function lookalikes(labels) {
  const firsts = new Map(), found = [];
  for (const label of new Set(labels)) {
    if (firsts.has(folded(label))) found.push([firsts.get(folded(label)), label]);
    else firsts.set(folded(label), label);
  }
  return found.slice(0, MAX_POINTED_OUT);
}

/** The class that a label stands for, if it is an old name. */
export const newName = (label, { renamed }) => (Object.hasOwn(renamed, label) ? renamed[label] : label);

/** The label that was typed or, if the user prefers it, the class that it looks like. Null if they cancel. */
export async function meantLabel(typed, status) {
  const label = newName(typed.trim().normalize(), status), { classes } = status;
  if (!label) throw new Error("Type a label.");
  if (classes.includes(label) || isTruth(label)) return label;
  const alike = classes.find((each) => folded(each) === folded(label)), asTyped = { [`Make a new class “${label}”`]: () => label };
  if (alike) return ask(h("p", `There is already a class “${alike}”.`), { [`Use “${alike}”`]: () => alike, ...asTyped });
  return /[|;]/.test(label) ? ask(h("p", `“${label}” looks like several labels, but this model gives each sample one.`), asTyped) : label;
}

/** As in data/samples/labels.py, the strongest separator parts them, unless the text is one known label. */
export function splitLabels(typed, { classes }) {
  const text = typed.trim(), mark = !classes.includes(text) && [..."|;,"].find((each) => text.includes(each));
  return (mark ? text.split(mark) : [text]).filter((part) => part.trim());
}

/** By which the service tells a sample or a prediction from a later one with its id. */
export const asShown = ({ id, digest, learned_at }) => ({ id, digest, learned_at });

/** Labels a sample if it still has the label that the page showed, or a prediction (`seen` is null) if it still waits.
 *  Returns the label that it has now, or null if it is gone. */
export async function labelIfUnchanged(model, item, label, seen, regions) {
  const { label: now, mine: isMine } = await api("POST", [model, "dashboard-label"], { body: { ...asShown(item), label, seen, regions }, keepalive: true });
  return { now, isMine };
}
