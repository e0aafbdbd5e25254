// Requests to the service. The key is kept for this tab only.

import { ask, h } from "./dom.js";

let asking = null, declined = false;

export function askForKey(why = "The API key for this service:") {
  asking ??= ask(why, "Use key", h("input", { type: "password", autocomplete: "off" })).then((key) => {
    if (key !== null) sessionStorage.setItem("key", key.trim());
    [asking, declined] = [null, key === null];
    return key !== null;
  });
  return asking;
}

export async function send(method, path, { body, query = {} } = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const content = body?.constructor === Object ? JSON.stringify(body) : body;
  for (let tries = 0; ; tries++) {
    const key = sessionStorage.getItem("key");
    const headers = key ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}` } : {};
    const response = await fetch(`${path}?${search}`, { method, headers, body: content }).catch(() => {
      throw new Error("The service does not answer.");
    });
    if (response.ok) return response;
    if (response.status === 429 && tries < 60) await new Promise((resume) => setTimeout(resume, 1000));
    else if (response.status !== 401 || declined || !(await askForKey(key ? "That key was refused. Another one:" : undefined))) {
      const { detail } = await response.json().catch(() => ({ detail: `the service answered ${response.status}.` }));
      throw Object.assign(new Error(detail[0].toUpperCase() + detail.slice(1)), { status: response.status });
    }
  }
}

function pathOf(parts) {
  // A browser would resolve these, and so ask about the model itself.
  if (parts.some((part) => part === "." || part === "..")) throw new Error("A browser cannot address that name. Use the command.");
  return ["v1/models", ...parts.map(encodeURIComponent)].join("/");
}

/** api("GET", [model, "samples"], {query}) */
export const api = async (method, parts, options) => (await send(method, pathOf(parts), options)).json();

export function picture(blob, selector = "img") {
  const image = h(selector, { alt: "", onload: () => URL.revokeObjectURL(image.src) });
  Promise.resolve(blob).then((data) => (image.src = URL.createObjectURL(data)), () => (image.alt = "no image"));
  return image;
}

/** An <img> cannot send a key, so the file is fetched. */
export function storedPicture(model, id, waiting = false, selector = "img") {
  const load = async () => (await send("GET", pathOf([model, "images", id]), { query: { waiting } })).blob();
  return picture(load(), selector);
}
