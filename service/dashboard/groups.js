// What waits for a label, in groups or searched, and labelling many at once.
import { panel } from "./action.js";
import { api } from "./api.js";
import { button, empty, field, fill, h, passage, table, wrap } from "./dom.js";
import { storedPicture } from "./pictures.js";
import { hasRows, valueColumns } from "./sample-list.js";
import { addressing } from "./state.js";
import { labelEditor, labelText } from "./tasks.js";
import { count, counted, nameOf } from "./text.js";

const N_GROUPS = 20, PAGE = 50;

/** A card that labels all of `ids` but those that the user unticks. `shown` are the first of them. */
function batchCard(status, { title, note, ids, shown, label, findLike }) {
  const own = panel("section.card"), strays = new Set(), members = h("div.stack"), more = h("div"), sending = h("button.primary");
  const editor = labelEditor(status, "Their label", { label }), wanted = () => ids.filter((id) => !strays.has(id));
  const post = (path, body) => api("POST", [status.name, path], { body });
  let nAsked = shown.length;

  function box(sample) {
    const onchange = ({ target }) => (target.checked ? strays.delete(sample.id) : strays.add(sample.id), drawCounts());
    return h("input", { type: "checkbox", checked: true, onchange, "aria-label": `Include ${sample.text?.slice(0, 80) ?? nameOf(sample)}` });
  }
  const like = (sample) => button("Similar", () => findLike(sample.id), ".small");

  function add(samples) {
    const columns = valueColumns(samples), hasImage = (each) => each.has_image ?? status.input === "image";
    const tile = (each) => h("div.stack", storedPicture(status.name, each.id, { waiting: true }), each.text && passage(each.text), h("div.row.tight", box(each), like(each)));
    members.append(hasRows(status) ? table(["Sample", ...columns.map(([name]) => wrap(name))], samples.map((each) => [h("div.row.tight", box(each), like(each)), ...columns.map(([, cell]) => cell(each))]))
      : samples.some(hasImage) ? h("div.gallery.few", samples.map(tile))
      : h("div.members", samples.map((each) => [box(each), passage(each.text ?? each.id), like(each)])));
    drawCounts();
  }

  async function showMore() {
    const { samples } = await post("dashboard-waiting", { ids: ids.slice(nAsked, nAsked + PAGE) });
    nAsked += PAGE;
    add(samples);
  }

  function drawCounts() {
    [sending.textContent, sending.disabled] = [`Label ${counted(wanted().length, "sample")}`, !wanted().length];
    fill(more, nAsked < ids.length && button(`Show more of the ${count(ids.length)}`, own.act(showMore), ".small"));
  }

  async function send() {
    const given = await editor.read(), nWanted = wanted().length;
    if (given === null) return;
    const done = (await post("dashboard-label-waiting", { ids: wanted(), label: given })).ids;
    const undo = async () => (await post("unlabel", { ids: done }), draw());
    own.fill(heading, h("p.notice.news", `Labelled ${counted(done.length, "sample")} as ${labelText(given)}. `,
      done.length < nWanted && `${count(nWanted - done.length)} no longer waited. `, done.length > 0 && button("Undo", own.act(undo), ".small")));
  }

  const heading = h("h2", title, note && h("small", note));
  const draw = () => own.fill(heading, members, more, h("form.row", { onsubmit: own.act(send) }, editor.node, sending));
  add(shown);
  return draw();
}

export function groups(status) {
  const form = panel(), list = h("div.stack"), state = h("div"), words = h("input"), about = h("input");

  function groupCard({ size, new: isNew, label, words: telling, typical, ids, strays }) {
    const title = [isNew && [h("span.chip.warn", "new"), " "], wrap(telling.join(", ") || counted(size, "sample"))];
    const note = [telling.length && counted(size, "sample"), label && `${isNew ? "nearest to" : "likely"} ${label}`, strays && `${counted(strays, "stray")} left out`];
    return batchCard(status, { title, note: wrap(note.filter(Boolean).join(" · ")), ids, shown: typical, label: isNew ? null : label, findLike });
  }

  async function load({ like = null, ...typed }) {
    [words.value, about.value] = [typed.words ?? "", typed.about ?? ""];
    const isSearch = like || words.value || about.value, query = { like, words: words.value || null, about: about.value || null, limit: PAGE };
    fill(list);
    fill(state, empty(isSearch ? "Searching…" : "Sorting what waits into groups…"));
    const reply = await api("GET", [status.name, isSearch ? "unlabelled" : "groups"], { query: isSearch ? query : { limit: N_GROUPS } }).finally(() => fill(state));
    if (reply.samples?.length) {
      const title = like || about.value ? `The ${count(reply.samples.length)} nearest` : `${count(reply.samples.length)} of the ${count(reply.total)} that match`;
      return fill(list, batchCard(status, { title, note: "untick those that do not belong", ids: reply.samples.map(({ id }) => id), shown: reply.samples, findLike }));
    }
    const teach = h("a", { href: `#/models/${status.name}/teach` }, "Add some without labels.");
    const why = isSearch ? "Nothing that waits matches." : reply.waiting ? "Groups appear once it has learnt a few of these. Label some under Review." : ["Nothing waits for a label. ", teach];
    fill(state, reply.groups?.length ? h("small", `${count(reply.waiting)} wait${reply.grouped < reply.waiting ? `, of which ${count(reply.grouped)} are sorted so far` : ""}. Groups that look like a new class come first, and then the largest.`) : empty(why));
    fill(list, reply.groups?.filter(({ ids }) => ids.length).map(groupCard));
  }

  const go = addressing(form, load), findLike = (like) => form.run(() => go({ like }));
  form.fill(h("form.row", { onsubmit: form.act(() => go({ words: words.value.trim(), about: about.value.trim() })) },
    field("With the words", words), ["text", "image"].includes(status.input) && field("About", about), h("button", "Search"), button("Show the groups", form.act(() => go({})))));
  return { node: h("div.stack", form.node, state, list) };
}
