// Showing the model's images, and the user's files.

import { pathOf, send, sendWhenIdle } from "./api.js";
import { h } from "./dom.js";

function show(image, blob) {
  image.onload = () => URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
  return image;
}

/** An <img> cannot send a key, so the file is fetched. */
export function storedPicture(model, id, { waiting = false, selector = "img" } = {}) {
  const image = h(selector, { alt: `The image of ${id}` });
  const load = async () => (await sendWhenIdle(pathOf([model, "images", id]), { query: { waiting } }, () => image.isConnected)).blob();
  load().then((blob) => show(image, blob), () => (image.alt = "no image"));
  return image;
}

/** {blob, bitmap, size}. What this browser cannot decode, such as TIFF and HEIC, the service makes a smaller JPEG of.
 *  `size` is always the file's own, upright. */
export async function viewable(file) {
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (bitmap) return { blob: file, bitmap, size: [bitmap.width, bitmap.height] };
  const response = await send("POST", "dashboard/preview", { body: file }).catch((error) => {
    throw new Error(`${file.name} cannot be used. ${error.message}`);
  });
  const blob = await response.blob();
  return { blob, bitmap: await createImageBitmap(blob), size: response.headers.get("Image-Size").split(" ").map(Number) };
}

export const filePicture = async (file) => show(h("img.large", { alt: file.name }), (await viewable(file)).blob);
