// Ids that come from a sample's content, so that sending it again doubles nothing.

import { api } from "./api.js";

async function hashOf(...parts) {
  let [a, b] = [0x811c9dc5, 0x9e3779b9];
  const bytes = new Uint8Array(await new Blob(parts).arrayBuffer());
  for (let i = 0; i < bytes.length; i++) {
    a = Math.imul(a ^ bytes[i], 0x01000193);
    b = Math.imul((b << 13) | (b >>> 19), 0x85ebca6b) ^ a;
  }
  return [a, b].map((half) => (half >>> 0).toString(16).padStart(8, "0")).join("");
}

export const idOfFile = (file) => hashOf(file.name, file);
export const idOfRow = (features) => hashOf(JSON.stringify(features));

/** {ids, complete}: those that the model has learnt, and whether it had learnt all that was sent before. */
export async function knownIds(model, ids) {
  const { known, complete } = await api("POST", [model, "dashboard-known"], { body: { ids } });
  return { ids: new Set(known), complete };
}
