// Dropped images, or text files: what would be sent, and sending it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { button, card, caution, wrap, fill, h, listing, table, tick } from "./dom.js";
import { readFolders, rootOf } from "./folders.js";
import { idOfFile } from "./ids.js";
import { classList } from "./labels.js";
import { plannedMerges } from "./merges.js";
import { capital, count, counted } from "./text.js";
import { routeFor, upload, WAITING } from "./upload.js";

const BATCH_IMAGES = 16, BATCH_BYTES = 8e6;

/** In a random order: sorted by class, they would look like drift. */
function batchesOf(images) {
  const shuffled = images.map((image) => [Math.random(), image]).sort((a, b) => a[0] - b[0]), batches = [];
  let bytes = Infinity;
  for (const [, image] of shuffled) {
    bytes += image.file.size;
    if (bytes > BATCH_BYTES || batches.at(-1).length === BATCH_IMAGES) {
      batches.push([]);
      bytes = image.file.size;
    }
    batches.at(-1).push(image);
  }
  return batches;
}

async function pushBatch(model, kind, images, skip) {
  const body = new FormData();
  for (const { file, label, id, metadata } of images) {
    body.append(kind, file);
    Object.entries({ ...(label && { label, id }), metadata: JSON.stringify(metadata) }).forEach((pair) => body.append(...pair));
  }
  try {
    return (await api("POST", [model, routeFor(!images[0].label)], { body })).accepted;
  } catch (error) {
    if (error.status !== 422 && error.status !== 413) throw error;
    if (images.length === 1) return skip(`${images[0].path}: ${error.message}`), 0;
    let n = 0; // A batch is refused whole, so find the bad ones.
    for (const image of images) n += await pushBatch(model, kind, [image], skip);
    return n;
  }
}

/** {samples, copies, rivals}. Copies of a file are one sample. With different labels they are none, unless it may have several. */
function withoutCopies(images, areSeveral) {
  const samples = [], copies = [], rivals = [];
  for (const same of Map.groupBy(images, ({ id }) => id).values()) {
    const [first, ...others] = same, labels = [...new Set(same.map(({ label }) => label))];
    if (labels.length === 1) copies.push(...others.map(({ path }) => `${path} is a copy of ${first.path}`));
    if (labels.length === 1 || areSeveral) samples.push({ ...first, label: labels.join("|") });
    else rivals.push(same.map(({ path }) => path).join(" and "));
  }
  return { samples, copies, rivals };
}

/** `desk` is as in teach.js, here and below. */
export function unlabelledPlan(desk, images, kind) {
  const own = panel(), { name } = desk.status;
  function send() {
    const metadata = desk.metadata(), samples = images.map((each) => ({ ...each, metadata: { file: each.file.name, ...metadata } }));
    upload({ model: name, noun: kind, metadata, batches: batchesOf(samples), push: (batch, skip) => pushBatch(name, kind, batch, skip), finish: () => WAITING });
    desk.done();
  }
  own.fill(h("p", `${counted(images.length, kind)}, such as `, wrap(images[0].path), ". The names of their folders are not used."),
    h("div.row", button(`Send ${counted(images.length, kind)}`, own.act(send), ".primary"), button("Cancel", desk.done)));
  return card("Without labels", "nothing has been sent yet", own.node);
}

export async function imagePlan(desk, images, kind) {
  const { status } = desk, { name } = status, root = rootOf(images), own = panel(), merges = await plannedMerges(status);
  const findings = h("div.stack"), sending = h("button.primary");
  let folders = readFolders(images, root), inputs = new Map(); // each folder's label, which can be edited

  for (const [i, image] of images.entries()) {
    desk.progress(`Reading ${kind} ${count(i + 1)} of ${count(images.length)}…`);
    image.id = await idOfFile(image.file);
  }
  const typedFor = (folder) => inputs.get(folder).value.trim().normalize();

  function planned() {
    const labelled = [...folders.classes].flatMap(([folder, some]) => some.map((image) => ({ ...image, label: merges.merged(typedFor(folder)) })));
    return withoutCopies(labelled, status.task === "multilabel");
  }

  function drawFindings() {
    const { samples, copies, rivals } = planned();
    const labels = [...folders.classes].flatMap(([folder, some]) => some.map(() => typedFor(folder))).filter(Boolean);
    fill(findings, merges.notices(labels, drawFindings), listing(`Sent once, since they are copies: ${count(copies.length)}`, copies),
      rivals.length > 0 && caution(listing(`Left out, since the same file has different labels: ${count(rivals.length)}`, rivals)));
    [sending.textContent, sending.disabled] = [`Send ${counted(samples.length, kind)}`, !samples.length];
  }

  function send() {
    if (![...inputs.keys()].every(typedFor)) throw new Error("Type a label in each row.");
    const metadata = desk.metadata(), samples = planned().samples.map((each) => ({ ...each, metadata: { file: each.file.name, ...metadata } }));
    const push = (batch, skip) => pushBatch(name, kind, batch, skip);
    upload({ model: name, noun: kind, metadata, batches: batchesOf(samples), push, finish: merges.keep });
    desk.done();
  }

  function reread({ target }) {
    folders = readFolders(images, target.checked ? null : root);
    draw(target.checked);
  }

  function draw(isOneClass) {
    const inputOf = (folder) => h("input", { value: folder || (status.task === "inspection" ? "good" : ""), list: "classes", required: true, maxlength: 256, "aria-label": `Label for ${folder || "the images"}` });
    inputs = new Map([...folders.classes.keys()].map((folder) => [folder, inputOf(folder)]));
    const rows = [...folders.classes].map(([folder, some]) => [inputs.get(folder), count(some.length), wrap(some[0].path)]);
    own.fill(h("form.stack", { onsubmit: own.act(send), oninput: drawFindings }, table(["Label", `${capital(kind)}s`, "Such as"], rows), classList(status),
      root !== null && tick(`${root} is itself one class`, { checked: isOneClass, onchange: own.act(reread) }),
      listing(`Left out, since they are in no class folder: ${count(folders.outside.length)}`, folders.outside.map(({ path }) => path)),
      findings, status.samples_learned > 0 && h("p.soft", `${capital(kind)}s that the model has are not doubled. One that comes with a new label gets that label.`),
      h("div.row", sending, button("Cancel", desk.done))));
    drawFindings();
  }

  draw(false);
  return card("Check the labels", "nothing has been sent yet", own.node);
}
