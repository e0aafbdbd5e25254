// Browsing remembered samples: all of them, or those whose labels look wrong.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, caution, empty, field, fill, h, options, toast } from "./dom.js";
import { needing, unlessMay } from "./key.js";
import { classList } from "./labels.js";
import { sampleCard } from "./sample-card.js";
import { count, counted, pairs, parsePairs } from "./text.js";

const PAGE = 36, LARGEST_PAGE = 1000, RARE_ERROR = 0.01;

function queryOf({ label, metadata, pinned }) {
  return { label, pinned, ...Object.fromEntries(Object.entries(metadata).map(([key, value]) => [`metadata.${key}`, value])) };
}

/** Empty if it takes all samples. */
function described({ label, metadata, pinned }) {
  return [label !== null && `class ${label}`, pairs(metadata), pinned && "pinned"].filter(Boolean).join(", ");
}

async function allIds(model, filter) {
  const ids = [];
  let start = null;
  do {
    const reply = await api("GET", [model, "samples"], { query: { ...queryOf(filter), limit: LARGEST_PAGE, start } });
    ids.push(...reply.samples.map(({ id }) => id));
    start = reply.next;
  } while (start !== null);
  return ids;
}

function undone({ deleted, restored, predictions, learned, rebuilding, warnings = [] }) {
  const said = [
    `Deleted ${counted(deleted, "sample")}.`,
    restored && `Restored the earlier labels and metadata of ${counted(restored, "sample")} that the model had before.`,
    predictions && `Dropped ${counted(predictions, "waiting prediction")}.`,
    !learned && "Any that were still queued go too.",
    rebuilding && "The forest is being rebuilt.",
  ];
  return [h("p.notice.news", said.filter(Boolean).join(" ")), warnings.map((text) => caution(text.replace(/`liveforest rebuild .*`/, "“Rebuild the forest”, under Tuning,")))];
}

export function samples(status) {
  const form = panel(), below = panel(), gallery = h("div.gallery"), total = h("small"), apply = form.act(load);
  const label = h("select", { onchange: apply }), metadata = h("input", { placeholder: "batch=7", oninput: hideRemovals });
  const pinned = h("select", { onchange: apply }, h("option", { value: "" }, "All"), h("option", { value: "true" }, "Pinned"));
  const removal = needing("admin", button("Delete all of these", form.act(removeAll), ".danger"));
  const undoing = needing("admin", button("Undo this batch", form.act(undo), ".danger")), outcome = h("div.stack");
  const file = h("select", { onchange: apply }), files = Object.assign(field("File", file), { hidden: true });
  let filter = null, nMatching = 0, listedClasses = "";

  function hideRemovals() {
    removal.hidden = undoing.hidden = true;
  }

  /** An image's file is one sample, which its card can delete. */
  async function listFiles() {
    if (status.input === "image") return;
    const sizes = new Map(Object.entries((await api("GET", [status.name, "files"])).files)), chosen = file.value;
    if (chosen && !sizes.has(chosen)) sizes.set(chosen, 0);
    fill(file, h("option", { value: "" }, "All"), [...sizes].map(([value, n]) => h("option", { value, selected: value === chosen }, `${value} (${count(n)})`)));
    files.hidden = !sizes.size;
  }

  function drawTotal(n) {
    nMatching = n;
    total.textContent = `${counted(n, "remembered sample")}, newest first`;
  }

  async function loadFrom(start) {
    const mine = filter, reply = await api("GET", [status.name, "samples"], { query: { ...queryOf(filter), limit: PAGE, start } });
    if (mine !== filter) return;
    gallery.append(...reply.samples.map((sample) => sampleCard(status, sample, () => drawTotal(nMatching - 1))));
    below.fill(reply.next !== null && h("div", button("Show more", below.act(() => loadFrom(reply.next)))));
    drawTotal(reply.total);
  }

  async function load() {
    fill(gallery);
    fill(total);
    below.fill();
    fill(outcome);
    hideRemovals();
    filter = null;
    filter = { label: label.value || null, metadata: { ...parsePairs(metadata.value), ...(file.value && { file: file.value }) }, pinned: pinned.value || null };
    await Promise.all([loadFrom(null), listFiles()]);
    removal.hidden = !nMatching || !described(filter);
    undoing.hidden = !pairs(filter.metadata) || filter.pinned !== null; // Even if none is listed: later batches may have brought them again.
  }

  async function undo() {
    const question = h("p", `Undo the batch with ${described(filter)}? The samples that it brought are deleted, even if they are pinned or still queued. `,
      "Those that the model had before get their earlier labels back.");
    const reply = await ask(question, { Undo: () => api("DELETE", [status.name, "samples"], { query: queryOf(filter) }) });
    if (!reply) return;
    await load().finally(() => fill(outcome, undone(reply)));
  }

  /** By their ids, so that what goes is what the question counted, whatever has come meanwhile. */
  async function removeAll() {
    const ids = await allIds(status.name, filter);
    async function work() {
      const { deleted } = await api("POST", [status.name, "delete-samples"], { body: { ids } });
      toast(`Deleted ${counted(deleted, "sample")}.`);
    }
    const question = h("p", `Delete the ${counted(ids.length, "sample")} with ${described(filter)}, and erase the originals?`);
    const queued = status.lag > 0 && h("p.soft", `The model has yet to learn ${counted(status.lag, "sample")}. Those stay, even if they match.`);
    const earlier = !undoing.hidden && h("p.soft", "That includes any that the model had before this batch. Undoing the batch keeps those.");
    if (await ask([question, earlier, queued], { Delete: work })) await load();
  }

  function update(now) {
    status = now;
    if (listedClasses === JSON.stringify(now.classes)) return;
    listedClasses = JSON.stringify(now.classes);
    const chosen = label.value;
    fill(label, h("option", { value: "" }, "All"), options([...new Set([...now.classes, chosen])].filter(Boolean), chosen));
  }

  form.fill(h("form.row", { onsubmit: apply }, status.task !== "regression" && field("Class", label), files, field("Metadata", metadata), field("Pins", pinned), h("button", "Filter"), undoing, removal));
  form.run(load);
  return { node: h("div.stack", form.node, outcome, unlessMay("admin", "delete samples"), classList(status.classes), total, gallery, below.node), update };
}

export function suspects(status) {
  const form = panel(), list = h("div");
  async function load() {
    fill(list, empty("Comparing each label with its neighbours'…"));
    const reply = await api("GET", [status.name, "suspects"], { query: { limit: PAGE } }).finally(() => fill(list));
    const found = reply.suspects.filter((each) => (each.suggested_support ?? RARE_ERROR) > each.support);
    fill(list, found.length ? h("div.gallery", found.map((sample) => sampleCard(status, sample))) : empty("No label looks wrong."));
  }
  const about = h("span.soft", "The samples whose labels least fit their neighbours', worst first. A pinned sample is trusted, and leaves this list.");
  form.fill(h("div.heading", about, button("Look again", form.act(load), ".small")));
  form.run(load);
  return { node: h("div.stack", form.node, classList(status.classes), list) };
}
