// Drawing strokes on a photo, and seeing its mask change.
//
// The work is kept in this module, so that it outlives the page, but not its key. A drawing is {photo, strokes} and
// never changes: each step makes a new one, and Undo goes back to the one before.

import { panel } from "./action.js";
import { send } from "./api.js";
import { button, card, field, fill, h } from "./dom.js";
import { ANY_IMAGE, dropZone } from "./drop.js";
import { currentKey } from "./key.js";
import { viewable } from "./pictures.js";
import { COLOURS, strokeCanvas } from "./segment-canvas.js";
import { capital, counted } from "./text.js";

const MAX_SIDE = 2048, MAX_STEPS = 500, RETRY_MS = [500, 2000, 5000];
const steps = [{ photo: null, strokes: [] }];
let solved = null, solving = null, saved = null, owner; // {drawing, file, mask}; a promise; a drawing; a key's name
let onChange = () => null;

const current = () => steps.at(-1);
const hasBothKinds = ({ strokes }) => new Set(strokes.map(({ kind }) => kind)).size === 2;
const needsSolving = () => hasBothKinds(current()) && solved?.drawing !== current();

/** Strokes are drawn on a smaller copy, which is quick to send. Only the saved mask has the photo's own size. */
async function openPhoto(file) {
  const { bitmap, size } = await viewable(file), scale = Math.min(1, MAX_SIDE / Math.max(bitmap.width, bitmap.height));
  const copy = h("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) }), pen = copy.getContext("2d");
  Object.assign(pen, { fillStyle: "#fff", imageSmoothingQuality: "high" }).fillRect(0, 0, copy.width, copy.height);
  pen.drawImage(bitmap, 0, 0, copy.width, copy.height);
  const jpeg = await new Promise((resolve) => copy.toBlob(resolve, "image/jpeg", 0.95));
  return { name: file.name, size, copy, jpeg, session: crypto.getRandomValues(new Uint32Array(4)).join("-") };
}

/** Each request has the image and all strokes, so that any process can answer. One that knows the session learns only the new ones. */
async function fetchMask({ photo, strokes }) {
  const body = new FormData();
  body.append("image", photo.jpeg);
  body.append("drawing", JSON.stringify({ session: photo.session, strokes }));
  for (const wait of [...RETRY_MS, null]) {
    try {
      return await (await send("POST", "segment", { body })).blob();
    } catch (error) {
      if (wait === null || (error.status > 0 && error.status < 500)) throw error;
      await new Promise((resume) => setTimeout(resume, wait));
    }
  }
}

/** Until the mask is that of the current drawing, which may change meanwhile. */
function solve() {
  async function catchUp() {
    while (needsSolving()) {
      const drawing = current(), file = await fetchMask(drawing);
      solved = { drawing, file, mask: await createImageBitmap(file) };
      onChange();
    }
  }
  return (solving ??= catchUp().finally(() => {
    solving = null;
    onChange();
  }));
}

export const hasUnsavedMask = () => current().strokes.length > 0 && current() !== saved;

export function forgetDrawing() {
  steps.splice(0, Infinity, { photo: null, strokes: [] });
  solved = saved = null;
}

export function segment() {
  if (owner !== (owner = currentKey().name)) forgetDrawing();
  const form = panel(), brush = h("input", { type: "range", min: 2, max: 30, value: 8 }), state = h("small", { id: "segmented" });
  const kinds = Object.keys(COLOURS).map((each) => button(capital(each), () => choose(each)));
  const canvas = strokeCanvas(() => ({ kind, width: brush.value }), (stroke) => change({ strokes: [...current().strokes, stroke] }));
  let kind;

  function choose(chosen) {
    kind = chosen;
    Object.keys(COLOURS).forEach((each, i) => kinds[i].setAttribute("aria-pressed", String(each === kind)));
  }

  function progress() {
    const { photo, strokes } = current();
    if (!hasBothKinds(current())) return "Draw on the object, and on the background.";
    if (!needsSolving()) return `${counted(strokes.length, "stroke")} · ${photo.name} · ${photo.size.join(" × ")}`;
    return solving ? "Working on the mask…" : ["The mask is out of date. ", button("Try again", refresh, ".small")];
  }

  function draw() {
    const { photo, strokes } = current();
    canvas.show(photo, strokes, hasBothKinds(current()) && solved?.drawing.photo === photo && solved.mask);
    fill(state, photo && progress());
    [undoing.disabled, clearing.disabled, saving.disabled] = [steps.length < 2, !strokes.length, !hasBothKinds(current())];
  }

  function refresh() {
    form.say(null);
    solve().catch((error) => form.say(error.message));
    draw();
  }

  function change(parts) {
    steps.push({ ...current(), ...parts });
    if (steps.length > MAX_STEPS) steps.shift();
    refresh();
  }

  function undo() {
    if (steps.length > 1) steps.pop();
    refresh();
  }

  async function save() {
    const drawing = current(), { name, size: [width, height] } = drawing.photo;
    await solve();
    const href = URL.createObjectURL(await (await send("POST", "dashboard/enlarge", { body: solved.file, query: { width, height } })).blob());
    h("a", { href, download: `${name.replace(/\.[^.]*$/, "")}-mask.png` }).click();
    saved = drawing;
  }

  function key(event) {
    if (!form.isBusy()) ({ o: () => choose("object"), b: () => choose("background"), z: undo })[event.key]?.();
  }

  const open = async ([{ file }]) => change({ photo: await openPhoto(file), strokes: [] });
  const undoing = button("Undo", undo, ".repeats"), clearing = button("Clear", () => change({ strokes: [] })), saving = button("Save mask", form.act(save), ".primary");
  form.fill(h("div.row", kinds, field("Brush", brush), undoing, clearing, saving), state, canvas.node,
    dropZone(form, "Drop an image here, or click to pick one", open, { accept: ANY_IMAGE, "aria-label": "Image" }));
  onChange = draw;
  choose("object");
  refresh();
  return { node: h("div.stack", h("h1", "Segment an image"), card("Strokes", "O for object, B for background, Z to undo", form.node)), key };
}

addEventListener("beforeunload", (event) => hasUnsavedMask() && event.preventDefault());
