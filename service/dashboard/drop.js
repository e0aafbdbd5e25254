// Files and folders that are dropped or picked.

import { h } from "./dom.js";

export const IMAGE = /\.(jpe?g|jfif|png|webp|gif|bmp|tiff?|p[pgb]m|avif|hei[cf])$/i;
export const ANY_IMAGE = "image/*,.heic,.heif,.avif,.tif,.tiff,.ppm,.pgm,.pbm"; // Systems know no type for some of them.

async function filesUnder(entry) {
  if (entry.isFile) return [{ file: await new Promise((...ends) => entry.file(...ends)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader(), found = [];
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))).flat());
  }
  return found;
}

const listed = (files) => [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

/** Runs `take([{file, path}])` as an action of the panel. */
export function dropZone(panel, text, take, attributes = {}) {
  function onchange({ target }) {
    const files = listed(target.files);
    target.value = "";
    if (files.length) panel.run(() => take(files));
  }
  function ondrop(event) {
    event.preventDefault();
    zone.classList.remove("over");
    const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const loose = listed(event.dataTransfer.files);
    panel.run(async () => {
      const files = entries.length ? (await Promise.all(entries.map(filesUnder))).flat() : loose;
      if (!files.length) throw new Error("There are no files in that.");
      if (files.length > 1 && !(attributes.multiple || attributes.webkitdirectory)) throw new Error(`That is ${files.length} files. Drop one at a time here.`);
      await take(files);
    });
  }
  const ondragover = () => zone.classList.add("over"), ondragleave = () => zone.classList.remove("over");
  const zone = h("label.drop", { ondragover, ondragleave, ondrop }, text, h("input", { type: "file", onchange, ...attributes }));
  return zone;
}

// A file that misses its zone would otherwise take the page's place.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
