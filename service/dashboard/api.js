// Requests to the service.

import { currentKey, secret } from "./key.js";
import { capital, plain } from "./text.js";

const BUSY_PATIENCE_MS = 120_000;
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
let nUrgent = 0, lastSentAt = 0, nextIdleTurn = Promise.resolve();

function sendOnce(method, path, { body, query = {}, keepalive = false }) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  const headers = secret() ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret()))}` } : {};
  const content = body?.constructor === Object ? JSON.stringify(body) : body;
  return fetch(`${path}?${search}`, { method, headers, body: content, keepalive }).catch(() => {
    throw Object.assign(new Error("The service does not answer."), { status: 0 });
  });
}

/** An error with the reply's `status`, and its `detail` as it came. */
async function refusal(response) {
  const { status } = response, reply = await response.json().catch(() => null);
  const detail = typeof reply?.detail === "string" ? reply.detail : `the service failed, with status ${status}. Try again.`;
  const message = status === 401 && secret() ? "The key was refused." : capital(plain(detail));
  return Object.assign(new Error(message), { status, detail });
}

/** While the service says to slow down, this waits and says so. */
async function sendPatiently(method, path, options) {
  const deadline = Date.now() + BUSY_PATIENCE_MS, notice = document.getElementById("slowed");
  for (;;) {
    lastSentAt = Date.now();
    const response = await sendOnce(method, path, options);
    if (response.ok) return response;
    const error = await refusal(response);
    if (error.status !== 429 || Date.now() > deadline) throw error;
    const line = notice.appendChild(document.createElement("div"));
    line.textContent = `Waiting to try again: ${error.detail.split(". ")[0]}.`;
    await pause(1000 * (+response.headers.get("Retry-After") || 1));
    line.remove();
  }
}

/** For what the user asked for. */
export async function send(method, path, options = {}) {
  nUrgent++;
  try {
    return await sendPatiently(method, path, options);
  } finally {
    nUrgent--;
  }
}

/** For pictures. Under a rate limit they go one by one, take half of it at most, and give way to the user's actions. */
export async function sendWhenIdle(path, options, isWanted) {
  const rate = currentKey()?.rate_limit;
  if (rate) {
    await (nextIdleTurn = nextIdleTurn.then(async () => {
      do await pause(Math.min(100, 2000 / rate));
      while (isWanted() && (nUrgent || Date.now() < lastSentAt + 2000 / rate));
    }));
    if (!isWanted()) throw new Error("It is no longer shown.");
  }
  return sendPatiently("GET", path, options);
}

/** All that the open page shows. The service counts this apart from the key's other requests. */
export async function readLive(query) {
  const response = await sendOnce("GET", "dashboard/live", { query });
  if (!response.ok) throw await refusal(response);
  return response.json();
}

export function pathOf(parts) {
  // A browser would resolve these, and so ask about the model itself.
  if (parts.some((part) => part === "." || part === "..")) throw new Error("A browser cannot address that name. Use the command.");
  return ["v1/models", ...parts.map(encodeURIComponent)].join("/");
}

/** api("GET", [model, "samples"], {query}) */
export const api = async (method, parts, options) => (await send(method, pathOf(parts), options)).json();

/** For `catch`: null in place of a 404. */
export const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
