// Dropped images, or text files: what would be sent, and sending it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { button, card, clip, fill, h, listing, table, tick } from "./dom.js";
import { readFolders, rootOf } from "./folders.js";
import { idOfFile, knownIds } from "./ids.js";
import { knownNotices, metadataFor } from "./known.js";
import { classList, lookalikeNotices } from "./labels.js";
import { capital, count, counted } from "./text.js";
import { upload } from "./upload.js";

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
    body.append(kind, file, ""); // The service would make metadata of a name, which would replace a known image's.
    Object.entries({ label, id, metadata: JSON.stringify(metadata) }).forEach((pair) => body.append(...pair));
  }
  try {
    return (await api("POST", [model, "samples"], { body })).accepted;
  } catch (error) {
    if (error.status !== 422 && error.status !== 413) throw error;
    if (images.length === 1) return skip(`${images[0].path}: ${error.message}`), 0;
    let n = 0; // A batch is refused whole, so find the bad ones.
    for (const image of images) n += await pushBatch(model, kind, [image], skip);
    return n;
  }
}

/** `desk` is {status(), metadata(), progress(text), done()}: see teach.js. */
export async function imagePlan(desk, images, kind) {
  const { name, classes } = desk.status(), root = rootOf(images), own = panel(), alike = h("div.stack");
  let folders = readFolders(images, root), inputs = new Map(); // each folder's label, which can be edited

  for (const [i, image] of images.entries()) {
    desk.progress(`Reading ${kind} ${count(i + 1)} of ${count(images.length)}…`);
    image.id = await idOfFile(image.file);
  }
  desk.progress("Asking which of them the model has…");
  const known = await knownIds(name, images.map(({ id }) => id));
  const labelOf = (folder) => inputs.get(folder).value.trim().normalize();

  function drawAlike() {
    const merge = (other, first) => {
      [...inputs].forEach(([folder, input]) => labelOf(folder) === other && (input.value = first));
      drawAlike();
    };
    fill(alike, lookalikeNotices(classes, [...inputs.keys()].map(labelOf).filter(Boolean), merge));
  }

  function send() {
    const common = desk.metadata(), labelled = [];
    for (const [folder, some] of folders.classes) {
      const label = labelOf(folder);
      if (!label) throw new Error("Type a label in each row.");
      some.forEach((image) => labelled.push({ ...image, label, metadata: metadataFor(known, image.id, { file: image.file.name, ...common }) }));
    }
    upload(name, kind, batchesOf(labelled), (batch, skip) => pushBatch(name, kind, batch, skip));
    desk.done();
  }

  function reread({ target }) {
    folders = readFolders(images, target.checked ? null : root);
    draw(target.checked);
  }

  function draw(isOneClass) {
    const chosen = [...folders.classes.values()].flat();
    const inputOf = (folder) => h("input", { value: folder, list: "classes", required: true, maxlength: 256, "aria-label": `Label for ${folder || "the images"}` });
    inputs = new Map([...folders.classes.keys()].map((folder) => [folder, inputOf(folder)]));
    const rows = [...folders.classes].map(([folder, some]) => [inputs.get(folder), count(some.length), clip(some[0].path)]);
    own.fill(h("form.stack", { onsubmit: own.act(send), oninput: drawAlike }, table(["Label", `${capital(kind)}s`, "Such as"], rows), classList(classes),
      root !== null && tick(`${root} is itself one class`, { checked: isOneClass, onchange: own.act(reread) }),
      listing(`Left out, since they are in no class folder: ${count(folders.outside.length)}`, folders.outside.map(({ path }) => path)),
      alike, knownNotices(known, chosen.map(({ id }) => id), kind),
      h("div.row", h("button.primary", `Send ${counted(chosen.length, kind)}`), button("Cancel", desk.done))));
    drawAlike();
  }

  draw(false);
  return card("Check the labels", "nothing has been sent yet", own.node);
}
