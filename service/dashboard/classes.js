// A model's classes: their scores, and renaming, merging, removing and their thresholds.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, caution, wrap, empty, h, listing, table, toast } from "./dom.js";
import { needing, unlessMay } from "./key.js";
import { classList, lookalikes } from "./labels.js";
import { keepStatus } from "./state.js";
import { count, counted, inPercent, percent } from "./text.js";

const MAX_LISTED = 200;

export function classesPanel(status) {
  const { name } = status;
  const list = panel("div.classes"), alike = panel();
  let scores;

  const isSet = () => status.task === "multilabel";
  const stated = (label) => new Map(Object.entries((isSet() ? status.thresholds : status.abstain?.classes) ?? {})).get(label);
  const threshold = (label) => stated(label) ?? (isSet() ? scores[label]?.threshold : status.abstain?.below) ?? 0;

  async function move(label, to, merge) {
    await api("PATCH", [name, "classes", label], { body: { label: to, merge } });
    toast(merge ? `Merged into ${to}.` : `Renamed to ${to}.`);
  }

  const merge = (label, to) => ask(h("p", `Merge “${label}” into “${to}”? That cannot be undone.`), { Merge: () => move(label, to, true) });

  function rename(label) {
    const input = h("input", { value: label, list: "classes", required: true });
    function work() {
      const to = input.value.trim();
      if (to !== label) return status.classes.includes(to) ? merge(label, to) : move(label, to, false);
    }
    return ask([h("label", `A new name for ${label}, or a class to merge it into:`, input), classList(status)], { Rename: work });
  }

  function remove(label, n) {
    const work = async () => (await api("DELETE", [name, "classes", label]), toast(`Removed ${label}.`));
    return ask(h("p", `Remove ${label}${isSet() ? " from" : ", and delete"} all of its samples? It has ${counted(n, "sample")} now.`), { Remove: work });
  }

  function setThreshold(label) {
    let seen = threshold(label);
    const input = h("input", { type: "number", min: 0, max: 100, step: "any", required: true, value: inPercent(seen) });
    async function send(below) {
      try {
        await api("POST", [name, "dashboard-threshold"], { body: { label, below, seen } });
      } catch (error) {
        if (error.status !== 409) throw error;
        keepStatus(await api("GET", [name]));
        seen = threshold(label);
        throw new Error(`Someone has just set this threshold to ${inPercent(seen)}%. Set it again to replace that.`);
      }
    }
    return ask(h("label", `${isSet() ? `Give ${label} from` : `Abstain from saying ${label} below`} this probability, in percent:`, input),
      { Set: () => send(input.value / 100), ...(stated(label) !== undefined && { [isSet() ? "Let the model choose" : "Use the model's"]: () => send(null) }) });
  }

  const control = (owner, text, work, kind = "") => needing("admin", button(text, owner.act(work), `.small${kind}`));

  function row([label, each]) {
    const abstains = control(list, threshold(label) ? `${isSet() ? "≥" : "<"} ${inPercent(threshold(label))}%` : "never", () => setThreshold(label));
    abstains.disabled ||= status.task === "inspection";
    const changes = h("div.row", control(list, "Rename", () => rename(label)), control(list, "Remove", () => remove(label, each.remembered), ".danger"));
    const given = !isSet() && each.threshold !== undefined && h("small", ` given from ${inPercent(each.threshold)}%`);
    return [wrap(label), count(each.remembered), percent(each.precision), [percent(each.recall), given], abstains, changes];
  }

  function oldName([old, label]) {
    const work = async () => (await api("DELETE", [name, "classes", old]), toast(`${old} no longer stands for ${label}.`));
    return [`“${old}” is learnt as “${label}” `, control(list, "Forget", work)];
  }

  function draw(classes) {
    const named = status.classes.filter((label) => !Object.hasOwn(classes, label)), all = [...Object.entries(classes), ...named.map((label) => [label, { remembered: 0 }])];
    scores = classes;
    list.fill(all.length ? table(["Class", "Samples", "Precision", "Recall", isSet() ? "Given at" : "Abstains", "Change"], all.slice(0, MAX_LISTED).map(row)) : empty("A class appears with its first sample."),
      all.length > MAX_LISTED && h("small", `The first ${MAX_LISTED} of ${count(all.length)}.`),
      listing("Old names", Object.entries(status.renamed).map(oldName)), all.length > 0 && unlessMay("admin", "change classes"));
    const pairs = lookalikes(all.toSorted((a, b) => b[1].remembered - a[1].remembered).map(([label]) => label));
    alike.fill(pairs.map(([larger, other]) =>
      caution(`“${larger}” and “${other}” look alike, but are two classes. `, control(alike, `Merge into “${larger}”`, () => merge(other, larger)))));
    alike.node.hidden = !pairs.length;
  }

  return { list: list.node, alike: alike.node, draw };
}
