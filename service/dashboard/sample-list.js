// Remembered samples as cards or, if they are rows, as a table. Many can be chosen, to be relabelled or deleted.
import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, fill, h, refill, table, toast, wrap } from "./dom.js";
import { needing } from "./key.js";
import { openSample, sampleCard } from "./sample-card.js";
import { labelEditor, labelText } from "./tasks.js";
import { cellsOf, cellText, count, counted, nameOf } from "./text.js";

export const hasRows = (status) => status.input === "features" || (status.input === "mixed" && !status.parts.includes("image"));

/** With their values, if the model has rows. */
export async function withValues(status, samples) {
  if (!hasRows(status)) return samples;
  const found = (await api("POST", [status.name, "dashboard-rows"], { body: { ids: samples.map(({ id }) => id) } })).samples;
  return samples.map((sample) => ({ ...sample, ...found.find(({ id }) => id === sample.id) }));
}

const MAX_COLUMNS = 100;

/** [heading, cell(sample), what it is sorted by] for the values that these samples have. */
export function valueColumns(samples) {
  const names = [...new Set(samples.flatMap((sample) => Object.keys(cellsOf(sample))))];
  const hasOwnText = samples.some((sample) => sample.text && !Object.values(cellsOf(sample)).some((cell) => sample.text.includes(cell) && typeof cell === "string"));
  return [
    ...(hasOwnText ? [["Text", (sample) => wrap(sample.text ?? "")]] : []),
    ...names.slice(0, MAX_COLUMNS).map((name) => [name, (sample) => wrap(cellText(Object.hasOwn(cellsOf(sample), name) ? cellsOf(sample)[name] : null)), `:${name}`]),
    ...(names.length > MAX_COLUMNS ? [[`${count(names.length - MAX_COLUMNS)} more`, () => "…"]] : []),
  ];
}

/** `sorting` is {now(), by(key)}, if the headings sort. `onGone` is told how many were deleted. */
export function sampleList(status, { sorting, onGone = () => null } = {}) {
  const bar = panel(), rows = panel(), gallery = h("div.gallery"), chosen = new Set(), cards = new Map();
  let samples = [];

  /** `now` is null for those that are deleted. */
  function note(ids, now) {
    const those = new Set(ids);
    samples = now ? samples.map((each) => (those.has(each.id) ? { ...each, ...now } : each)) : samples.filter(({ id }) => !those.has(id));
    if (!now) (ids.forEach((id) => chosen.delete(id)), onGone(ids.length));
    draw();
  }

  /** A correction that someone else has made meanwhile stands. */
  async function correct(some, given) {
    const seen = Object.fromEntries(some.map(({ id, label }) => [id, label]));
    const { ids, label } = await api("POST", [status.name, "dashboard-relabel"], { body: { seen, label: given } });
    ids.forEach((id) => (chosen.delete(id), cards.delete(id)));
    note(ids, { label, suggested: null });
    if (ids.length < some.length) throw new Error(`${counted(some.length - ids.length, "sample")} stayed, since someone else has changed or deleted them. Reload the page to see how.`);
    toast(`Corrected ${counted(ids.length, "sample")} to ${labelText(label)}.`);
  }

  function relabel() {
    const editor = labelEditor(status, `The label of ${counted(chosen.size, "sample")}`);
    async function work() {
      const given = await editor.read();
      if (given !== null) await correct(samples.filter(({ id }) => chosen.has(id)), given);
    }
    return ask(editor.node, { Relabel: work });
  }

  function remove() {
    async function work() {
      const ids = [...chosen], { deleted } = await api("POST", [status.name, "delete-samples"], { body: { ids } });
      toast(`Deleted ${counted(deleted, "sample")}.`);
      note(ids, null);
    }
    return ask(h("p", `Delete the ${counted(chosen.size, "chosen sample")}, and erase the originals?`), { Delete: work });
  }

  const choose = (some) => ({ target }) => (some().forEach(({ id }) => (target.checked ? chosen.add(id) : chosen.delete(id))), drawChosen());
  const box = (sample) => h("input.chooses", { type: "checkbox", value: sample.id, "aria-label": `Choose ${nameOf(sample)}`, onchange: choose(() => [sample]) });
  const all = h("input", { type: "checkbox", onchange: choose(() => samples) }), tally = h("span.soft");
  const changes = h("div.row", tally, button("Relabel the chosen", bar.act(relabel), ".small"), needing("admin", button("Delete the chosen", bar.act(remove), ".small.danger")));
  bar.fill(h("div.heading", h("label.tick", all, "Choose all that are shown"), changes));

  function drawChosen() {
    node.querySelectorAll(".chooses").forEach((each) => (each.checked = chosen.has(each.value)));
    [all.checked, changes.hidden, tally.textContent] = [chosen.size > 0 && chosen.size === samples.length, !chosen.size, `${count(chosen.size)} chosen`];
  }

  function heading([title, , key]) {
    if (!(sorting && key)) return wrap(title);
    const { sort, descending } = sorting.now(), arrow = sort === key ? (descending ? " ↓" : " ↑") : "";
    return button(wrap(title + arrow), () => sorting.by(key), ".plain");
  }

  const suggestion = (sample) => sample.suggested != null && button(wrap(`Make it ${labelText(sample.suggested)}`), rows.act(() => correct([sample], sample.suggested)), ".small.primary");

  function drawTable() {
    const open = (sample) => button("Open", () => openSample(status, sample, (now) => note([sample.id], now)), ".small");
    const columns = [
      ["Sample", (sample) => h("div.row.tight", box(sample), open(sample))],
      ["Label", (sample) => [h("b", wrap(labelText(sample.label))), sample.pinned && h("small", "pinned")], "label"],
      ...(samples.some((each) => each.suggested != null) ? [["Likelier", suggestion]] : []),
      ["From", (sample) => h("small", wrap(nameOf(sample))), "file"],
      ...valueColumns(samples),
    ];
    rows.fill(h("div.card.rows", table(columns.map(heading), samples.map((sample) => columns.map(([, cell]) => cell(sample))))));
  }

  /** A card stays as it is, with all that is typed into it. */
  function drawCards() {
    const made = (sample) => cards.set(sample.id, sampleCard(status, sample, (now) => note([sample.id], now), box(sample))).get(sample.id);
    gallery.classList.toggle("prose", samples.some((each) => each.text || Array.isArray(each.label)));
    refill(gallery, samples.map((sample) => cards.get(sample.id) ?? made(sample)));
  }

  function draw() {
    bar.node.hidden = rows.node.hidden = !samples.length;
    if (hasRows(status) && samples.length) drawTable();
    else drawCards();
    drawChosen();
  }

  function show(given) {
    samples = given;
    [chosen, cards].forEach((each) => each.clear());
    fill(gallery);
    draw();
  }

  const node = h("div.stack", bar.node, rows.node, gallery);
  show([]);
  return { node, show, add: (more) => ((samples = [...samples, ...more]), draw()), ids: () => samples.map(({ id }) => id) };
}
