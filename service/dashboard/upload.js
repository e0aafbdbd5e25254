// The one upload that may be under way. It goes on from page to page, under a banner, and its count outlives a reload.

import { button, fill, h, listing } from "./dom.js";
import { count, counted } from "./text.js";

export const uploadBanner = h("div.notice.stack", { id: "upload", role: "status", hidden: true });
export const WAITING = "They wait for a label, under Review and Groups.";
export const routeFor = (unlabelled) => (unlabelled ? "unlabelled" : "samples");
let running = null;

export const isUploading = () => running !== null;
export const stopUpload = () => void (running && (running.isStopped = true));

export function closeUploadBanner() {
  sessionStorage.removeItem("upload");
  uploadBanner.hidden = true;
}

function drawEnd(text, kind, skipped = []) {
  uploadBanner.className = `notice stack ${kind}`;
  uploadBanner.hidden = false;
  fill(uploadBanner, h("p", `${text} `, button("Close", closeUploadBanner, ".small")), listing(`Skipped ${counted(skipped.length, "file")}`, skipped));
}

/** The metadata of an upload that has not ended well, so that the rest of it can join the same batch. */
export const unfinishedBatch = (model) => JSON.parse(sessionStorage.getItem(`batch of ${model}`)) ?? {};

const howFar = ({ arrived, total, noun }) => `${count(arrived)} of ${counted(total, noun)}`;
const AGAIN = "Drop the same files again to send the rest, in the same batch. Nothing is doubled.";

/** Sends each batch with `push(batch, skip)`, which returns how many arrived, and calls `skip(why)` for the others.
 *  Then `finish()` does the rest, and may return more to say. It does not throw: the banner says how it ended. */
export async function upload({ model, noun, metadata, batches, push, finish }) {
  const state = (running = { model, noun, arrived: 0, total: batches.flat().length }), skipped = [];
  const text = h("span"), progress = h("progress", { max: state.total });
  uploadBanner.className = "notice stack news";
  uploadBanner.hidden = false;
  fill(uploadBanner, h("p", text, button("Stop", stopUpload, ".small")), progress);
  try {
    sessionStorage.setItem(`batch of ${model}`, JSON.stringify(metadata));
    for (const batch of batches) {
      if (state.isStopped) throw new Error("You stopped it.");
      sessionStorage.setItem("upload", JSON.stringify(state));
      [text.textContent, progress.value] = [`Sending to ${model}: ${howFar(state)} have arrived. Keep this tab open. `, state.arrived + skipped.length];
      state.arrived += await push(batch, (why) => skipped.push(why));
    }
    const more = await finish();
    ["upload", `batch of ${model}`].forEach((key) => sessionStorage.removeItem(key));
    drawEnd([`Sent ${counted(state.arrived, noun)} to ${model}.`, more].filter(Boolean).join(" "), skipped.length ? "caution" : "news", skipped);
  } catch (error) {
    // The count stays in the tab's storage: a browser that is leaving the page fails its request in just this way.
    drawEnd(`The upload to ${model} ended after ${howFar(state)}. ${error.message} ${AGAIN}`, "", skipped);
  }
  running = null;
}

// Only an upload that went well is forgotten with the next change of page.
addEventListener("hashchange", () => !running && uploadBanner.classList.contains("news") && closeUploadBanner());
addEventListener("beforeunload", (event) => running && event.preventDefault());

const cutOff = JSON.parse(sessionStorage.getItem("upload"));
if (cutOff) drawEnd(`The upload to ${cutOff.model} was cut off. At least ${howFar(cutOff)} arrived. ${AGAIN}`, "caution");
