// Browsing remembered samples. The filter and the order are in the address.
import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, caution, field, fill, h, options, toast } from "./dom.js";
import { needing, unlessMay } from "./key.js";
import { classList } from "./labels.js";
import { hasRows, sampleList } from "./sample-list.js";
import { addressed, addressing, following } from "./state.js";
import { count, counted, pairs, parsePairs } from "./text.js";

const PAGE = 36;

function searchOf({ label = null, file, metadata = "", pinned, words = "", sort = null, descending }) {
  return { label, metadata: { ...parsePairs(metadata), ...(file && { file }) }, pinned: pinned ? true : null, words, sort, descending: Boolean(descending) };
}

/** Empty if it takes all samples. */
function described({ label, metadata, pinned, words }) {
  return [label !== null && `class ${label}`, pairs(metadata), pinned && "pinned", words && `“${words}”`].filter(Boolean).join(", ");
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
  const form = panel(), below = panel(), total = h("small"), outcome = h("div.stack");
  const typed = () => Object.fromEntries(Object.entries(fields).map(([name, input]) => [name, input.value.trim()]));
  const apply = form.act(() => go({ ...addressed(), ...typed() }));
  const fields = {
    label: h("select", { onchange: apply }),
    file: h("select", { onchange: apply }),
    words: h("input", { placeholder: hasRows(status) ? "words, or size>5" : "words", oninput: hideRemovals }),
    metadata: h("input", { placeholder: "batch=7", oninput: hideRemovals }),
    pinned: h("select", { onchange: apply }, h("option", { value: "" }, "All"), h("option", { value: "true" }, "Pinned")),
  };
  const removal = needing("admin", button("Delete all of these", form.act(removeAll), ".danger"));
  const undoing = needing("admin", button("Undo this batch", form.act(undo), ".danger"));
  const files = Object.assign(field("File", fields.file), { hidden: true });
  const sortBy = (sort) => form.run(() => go({ ...addressed(), sort, descending: search.sort === sort && !search.descending && "yes" }));
  const list = sampleList(status, { sorting: { now: () => search, by: sortBy }, onGone: (n) => drawTotal(nMatching - n) });
  let search = null, nMatching = 0;

  function hideRemovals() {
    removal.hidden = undoing.hidden = true;
  }

  function listClasses(chosen = fields.label.value) {
    fill(fields.label, h("option", { value: "" }, "All"), options([...new Set([...status.classes, chosen])].filter(Boolean), chosen));
  }

  /** An image's file is one sample, which its card can delete. */
  async function listFiles(chosen) {
    const sizes = new Map(status.input === "image" ? [] : Object.entries((await api("GET", [status.name, "files"])).files));
    if (chosen && !sizes.has(chosen)) sizes.set(chosen, 0);
    fill(fields.file, h("option", { value: "" }, "All"), [...sizes].map(([value, n]) => h("option", { value, selected: value === chosen }, `${value} (${count(n)})`)));
    files.hidden = !sizes.size;
  }

  function drawTotal(n) {
    nMatching = n;
    total.textContent = `${counted(n, "remembered sample")}${search.sort ? "" : ", newest first"}`;
  }

  async function showMore(shown) {
    const mine = search, reply = await api("POST", [status.name, "dashboard-search"], { body: { ...search, shown, limit: PAGE } });
    if (mine !== search) return;
    (shown.length ? list.add : list.show)(reply.samples);
    below.fill(reply.more && h("div", button("Show more", below.act(() => showMore(list.ids())))));
    drawTotal(reply.total);
  }

  async function load(given) {
    [total, outcome].forEach((node) => fill(node));
    below.fill();
    hideRemovals();
    listClasses(given.label ?? "");
    ["words", "metadata", "pinned"].forEach((name) => (fields[name].value = given[name] ?? ""));
    try {
      search = searchOf(given);
      await Promise.all([showMore([]), listFiles(given.file)]);
    } catch (error) {
      list.show([]);
      throw error;
    }
    removal.hidden = !nMatching || !described(search);
    undoing.hidden = !pairs(search.metadata) || search.pinned || search.words; // Even if none is listed: later batches may have brought them again.
  }

  async function undo() {
    const question = h("p", `Undo the batch with ${described(search)}? The samples that it brought are deleted, even if they are pinned or still queued. `,
      "Those that the model had before get their earlier labels back.");
    const query = { label: search.label, ...Object.fromEntries(Object.entries(search.metadata).map(([key, value]) => [`metadata.${key}`, value])) };
    const reply = await ask(question, { Undo: () => api("DELETE", [status.name, "samples"], { query }) });
    if (reply) await load(addressed()).finally(() => fill(outcome, undone(reply)));
  }

  /** By their ids, so that what goes is what the question counted, whatever has come meanwhile. */
  async function removeAll() {
    const { ids } = await api("POST", [status.name, "dashboard-ids"], { body: search });
    async function work() {
      const { deleted } = await api("POST", [status.name, "delete-samples"], { body: { ids } });
      toast(`Deleted ${counted(deleted, "sample")}.`);
    }
    const question = h("p", `Delete the ${counted(ids.length, "sample")} with ${described(search)}, and erase the originals?`);
    const queued = status.lag > 0 && h("p.soft", `The model has yet to learn ${counted(status.lag, "sample")}. Those stay, even if they match.`);
    const earlier = !undoing.hidden && h("p.soft", "That includes any that the model had before this batch. Undoing the batch keeps those.");
    if (await ask([question, earlier, queued], { Delete: work })) await load(addressed());
  }

  following(fields.label, () => status.classes, () => listClasses());
  form.fill(h("form.row", { onsubmit: apply }, field("Search", fields.words), status.task !== "regression" && field("Class", fields.label), files,
    field("Metadata", fields.metadata), field("Pins", fields.pinned), h("button", "Filter"), undoing, removal));
  const go = addressing(form, load);
  return { node: h("div.stack", form.node, outcome, unlessMay("admin", "delete samples"), classList(status), total, list.node, below.node) };
}
