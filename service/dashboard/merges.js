// Labels of a drop that look alike, and the merges that the user chooses for them.

import { api } from "./api.js";
import { button, caution, h } from "./dom.js";
import { may, needing } from "./key.js";
import { isTruth, lookalikes, newName } from "./labels.js";

/** {merged(label), notices(labels, redraw), keep()}. Nothing is stored until `keep`. */
export async function plannedMerges(status) {
  const { classes } = await api("GET", [status.name, "quality"]);
  const chosen = new Map(); // from a slip to its usual spelling

  function merged(label) {
    if (Array.isArray(label)) return [...new Set(label.map(merged))];
    return chosen.get(newName(label, status)) ?? newName(label, status);
  }

  /** `labels` has each as often as it comes. The rarer spelling, in the model and the drop together, is taken for the slip. */
  function notices(labels, redraw) {
    const sizes = new Map(), given = new Set(labels);
    const add = (label, n) => sizes.set(merged(label), (sizes.get(merged(label)) ?? 0) + n);
    Object.entries(classes).forEach(([label, { remembered }]) => add(label, remembered));
    labels.forEach((label) => add(label, 1));
    const pairs = lookalikes([...sizes.keys()].sort((a, b) => sizes.get(b) - sizes.get(a)));
    const isClass = (label) => Object.hasOwn(classes, label);

    function offer([usual, slip]) {
      const choice = button(`Use “${usual}” for both`, () => (chosen.set(slip, usual), redraw()), ".small");
      return caution(`“${usual}” and “${slip}” look alike, but would be two classes. `, isClass(slip) ? needing("admin", choice) : choice);
    }
    const made = ([slip, usual]) => h("p.soft", `“${slip}” is merged into “${usual}”${may("admin") ? ", now and from now on" : " in this upload. Making that last needs the scope admin"}. `,
      button("Keep them apart", () => (chosen.delete(slip), redraw()), ".small"));
    const old = [...given].filter((label) => newName(label, status) !== label);
    return [
      pairs.filter((pair) => !pair.every(isClass) && !isTruth(pair[1])).map(offer), [...chosen].map(made),
      old.map((label) => h("p.soft", `“${label}” is an old name, and is learnt as “${merged(label)}”.`)),
    ];
  }

  /** After the upload, since a class would fix an empty model's task. */
  async function keep() {
    for (const [slip, label] of may("admin") ? chosen : []) await api("PATCH", [status.name, "classes", slip], { body: { label, merge: true } });
  }

  return { merged, notices, keep };
}
