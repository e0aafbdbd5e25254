// Pushing dropped images and tables.

import { api } from "./api.js";
import { ask, card, classList, count, dropZone, field, fill, h, parsePairs } from "./dom.js";

const IMAGE = /\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|p[pgb]m)$/i, TABLE = /\.(csv|tsv|txt)$/i, HIDDEN = /(^|\/)(\.|__MACOSX)/;
const BATCH_IMAGES = 16, BATCH_ROWS = 250, BATCH_BYTES = 8e6;

/** From a file's name and content, so that dropping it again doubles nothing. */
async function idOf(file) {
  let [a, b] = [0x811c9dc5, 0x9e3779b9];
  for (const byte of new Uint8Array(await new Blob([file.name, file]).arrayBuffer())) {
    a = Math.imul(a ^ byte, 0x01000193);
    b = Math.imul((b << 13) | (b >>> 19), 0x85ebca6b) ^ a;
  }
  return [a, b].map((half) => (half >>> 0).toString(16).padStart(8, "0")).join("");
}

export function teach({ name, input, classes }) {
  const label = h("input", { list: "classes", placeholder: "from each image's folder" }), metadata = h("input", { placeholder: "batch=7, camera=left" });
  const progress = h("progress", { hidden: true }), log = h("div.scroll"), learnt = h("p.soft");
  const note = (text) => log.prepend(h("p", text));

  async function pushBatch(images, common) {
    const body = new FormData();
    for (const image of images) {
      for (const [key, value] of [["image", image.file], ["label", image.label], ["id", await idOf(image.file)]]) body.append(key, value);
    }
    body.append("metadata", JSON.stringify(common));
    try {
      return (await api("POST", [name, "samples"], { body })).accepted;
    } catch (error) {
      if (error.status !== 422 && error.status !== 413) throw error;
      if (images.length === 1) return note(`Skipped ${images[0].path}: ${error.message}`), 0;
      let n = 0; // A batch is refused whole, so find the bad ones.
      for (const image of images) n += await pushBatch([image], common);
      return n;
    }
  }

  async function pushImages(files, common) {
    const images = files.map((each) => ({ ...each, label: (label.value.trim() || each.path.split("/").at(-2))?.normalize(), place: Math.random() }));
    if (images.some((image) => !image.label)) throw new Error("Type a label for these images, or drop folders that are named after their classes.");
    images.sort((a, b) => a.place - b.place); // Sorted by class, they would look like drift.
    let n = 0;
    for (progress.max = images.length; images.length; progress.value = progress.max - images.length) {
      let bytes = 0;
      const end = images.findIndex((image, i) => i === BATCH_IMAGES || (bytes += image.file.size) > BATCH_BYTES);
      n += await pushBatch(images.splice(0, end < 0 ? images.length : Math.max(1, end)), common);
    }
    note(`Pushed ${count(n)} images.`);
  }

  async function pushTable(file, common, column = "label") {
    const { samples, columns } = await api("POST", [name, "read-table"], { body: file, query: { file: file.name, label: column } });
    if (columns) {
      const choices = h("select", columns.map((each, i) => h("option", { value: each, selected: i === columns.length - 1 }, each)));
      const chosen = await ask(`Which column of ${file.name} holds the label?`, "Push", choices);
      return chosen && pushTable(file, common, chosen);
    }
    progress.max = samples.length;
    for (let start = 0; start < samples.length; progress.value = start += BATCH_ROWS) {
      const some = samples.slice(start, start + BATCH_ROWS).map((sample) => ({ ...sample, metadata: common }));
      await api("POST", [name, "samples"], { body: { samples: some } });
    }
    note(`Pushed ${count(samples.length)} rows of ${file.name}.`);
  }

  async function take(files) {
    const common = parsePairs(metadata.value), those = (kind) => files.filter(({ path }) => kind.test(path) && !HIDDEN.test(path));
    const images = input === "features" ? [] : those(IMAGE), tables = input === "image" || images.length ? [] : those(TABLE);
    const used = new Set([...images, ...tables]), others = files.filter((each) => !used.has(each)).map(({ path }) => path);
    if (others.length) note(`Skipped ${others.slice(0, 5).join(", ")}${others.length > 5 ? ` and ${others.length - 5} more` : ""}: not a file that this model can learn here.`);
    [progress.hidden, progress.value] = [false, 0];
    try {
      if (images.length) await pushImages(images, common);
      for (const { file } of tables) await pushTable(file, common);
    } finally {
      progress.hidden = true;
    }
  }

  const what = { image: "images or class folders", features: "a CSV or TSV table" }[input] ?? "images, class folders or a table";
  const node = h("div.columns",
    card("Add labelled samples", null, h("div.stack",
      input !== "features" && field("Label for the images", label), classList(classes), field("Metadata, to find or undo this batch later", metadata),
      dropZone(`Drop ${what} here, or click to pick files`, take, { multiple: true, "aria-label": "Files" }),
      input !== "features" && dropZone("Pick a folder of class folders", take, { webkitdirectory: true, "aria-label": "Folder" }), progress)),
    card("Progress", null, learnt, log));
  return { node, update: (now) => void fill(learnt, `${count(now.samples_learned)} samples learnt, ${count(now.lag)} to go.`) };
}
