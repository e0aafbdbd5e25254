// Browsing and fixing remembered samples, all of them or those whose labels look wrong.

import { api, storedPicture } from "./api.js";
import { ask, button, classList, clip, count, empty, field, fill, h, pairs, parsePairs, percent, reporting, table, toast, when } from "./dom.js";

const PAGE = 36;

function sampleCard({ name, input }, sample) {
  const path = [name, "samples", sample.id];
  async function change(body) {
    try {
      await api("PATCH", path, { body });
      toast(body.label ? `Corrected to ${body.label}.` : body.pinned ? "Pinned." : "Unpinned.");
      sample = { ...sample, ...body, suggested: null };
    } finally {
      draw();
    }
  }
  async function remove() {
    if (!(await ask(`Delete ${sample.id}, and erase its original?`, "Delete"))) return;
    await api("DELETE", path);
    node.remove();
  }
  async function showValues() {
    const { features } = await api("GET", path);
    await ask(table(["Feature", "Value"], Object.entries(features ?? {}).map(([key, value]) => [clip(key), String(value ?? "–")])), "Done");
  }
  function draw() {
    const onchange = ({ target }) => change({ label: target.value.trim() });
    fill(node, top,
      h("input", { value: sample.label, list: "classes", "aria-label": `Label of ${sample.id}`, onchange }),
      sample.suggested && h("button.small.primary", { onclick: () => change({ label: sample.suggested }) }, clip(`Make it ${sample.suggested}`)),
      sample.suggested && h("small", `${percent(sample.support)} of its neighbours agree with its label`),
      h("small", { title: when(sample.learned_at) }, clip(sample.id), clip(pairs(sample.metadata))),
      h("div.row",
        h("button.small", { "aria-pressed": String(sample.pinned), onclick: () => change({ pinned: !sample.pinned }) }, sample.pinned ? "Pinned" : sample.suggested ? "Right, pin it" : "Pin"),
        button("Delete", remove, ".small.danger")));
  }
  const node = h("article.card"), top = input === "image" ? storedPicture(name, sample.id) : button("Show values", showValues, ".small");
  draw();
  return node;
}

export function samples(status) {
  const label = h("select", { onchange: () => load() }, h("option", { value: "" }, "All"), status.classes.map((each) => h("option", { value: each }, each)));
  const metadata = h("input", { placeholder: "batch=7" });
  const pinned = h("select", { onchange: () => load() }, h("option", { value: "" }, "All"), h("option", { value: "true" }, "Pinned"));
  const gallery = h("div.gallery"), total = h("small"), more = button("Show more", () => load(reply.next)), undo = button("Delete all of these", removeAll, ".danger");
  let filter = {}, reply = null;
  more.hidden = undo.hidden = true;

  async function load(start = null) {
    const wanted = start !== null ? filter : { label: label.value || null, ...Object.fromEntries(Object.entries(parsePairs(metadata.value)).map(([key, value]) => [`metadata.${key}`, value])) };
    reply = await api("GET", [status.name, "samples"], { query: { ...wanted, pinned: pinned.value || null, limit: PAGE, start } });
    filter = wanted;
    if (start === null) fill(gallery);
    gallery.append(...reply.samples.map((sample) => sampleCard(status, sample)));
    total.textContent = `${count(reply.total)} remembered samples, newest first`;
    more.hidden = reply.next === null;
    undo.hidden = !reply.total || Boolean(pinned.value) || !Object.values(filter).some((value) => value !== null);
  }

  async function removeAll() {
    if (!(await ask(`Delete these ${count(reply.total)} samples, and erase their originals?`, "Delete"))) return;
    const { deleted } = await api("DELETE", [status.name, "samples"], { query: filter });
    toast(`Deleted ${count(deleted)} samples.`);
    await load();
  }

  reporting(() => load())();
  const form = h("form.row", { onsubmit: () => load() }, field("Class", label), field("Metadata", metadata), field("Pins", pinned), h("button", "Filter"), undo);
  return { node: h("div.stack", form, classList(status.classes), total, gallery, h("div", more)) };
}

export function suspects(status) {
  const list = h("div", empty("Comparing each label with its neighbours'…"));
  async function load() {
    const found = (await api("GET", [status.name, "suspects"], { query: { limit: PAGE } })).suspects.filter((each) => each.suggested_support > each.support);
    fill(list, found.length ? h("div.gallery", found.map((sample) => sampleCard(status, sample))) : empty("No label looks wrong."));
  }
  reporting(load)();
  const about = h("p.soft", "The samples that the trees put among another class, worst first. A pinned sample is trusted, and leaves this list.");
  return { node: h("div.stack", h("div.heading", about, button("Look again", load, ".small")), classList(status.classes), list) };
}
