// Drawing strokes on an image, and seeing its mask change.

import { send } from "./api.js";
import { button, card, dropZone, field, h } from "./dom.js";

const MAX_SIDE = 4096, COLOURS = { object: "#35e08c", background: "#f2552c" };

export function segment() {
  const canvas = h("canvas", { hidden: true, onpointerdown: begin, onpointermove: extend, onpointerup: end, onpointercancel: end });
  const brush = h("input", { type: "range", min: 2, max: 30, value: 8 }), state = h("small", { id: "segmented" });
  const kinds = Object.keys(COLOURS).map((each) => button(each[0].toUpperCase() + each.slice(1), () => choose(each)));
  let image = null, file = null, session = null, strokes = [], stroke = null, mask = null, kind, solving = false, stale = false;

  function choose(chosen) {
    kind = chosen;
    Object.keys(COLOURS).forEach((each, i) => kinds[i].setAttribute("aria-pressed", String(each === kind)));
  }

  async function open([{ file: given }]) {
    const whole = await createImageBitmap(given).catch(() => Promise.reject(new Error(`${given.name} is not an image that this browser reads.`)));
    const scale = Math.min(1, MAX_SIDE / Math.max(whole.width, whole.height));
    [canvas.width, canvas.height, canvas.hidden] = [Math.round(whole.width * scale), Math.round(whole.height * scale), false];
    canvas.style.width = `min(100%, ${(72 * whole.width) / whole.height}vh)`;
    [image, strokes, mask, session] = [whole, [], null, null];
    draw();
    file = await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.95));
    await solve();
  }

  function draw() {
    const pen = canvas.getContext("2d");
    pen.globalCompositeOperation = "source-over";
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    if (mask) {
      pen.drawImage(mask.bitmap, 0, 0);
      pen.fillStyle = "#ffffff48"; // lifts black to grey, so that the background is dimmed and not hidden
      pen.fillRect(0, 0, canvas.width, canvas.height);
    }
    pen.globalCompositeOperation = "multiply";
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    pen.globalCompositeOperation = "source-over";
    pen.lineCap = pen.lineJoin = "round";
    for (const { kind, points, width } of stroke ? [...strokes, stroke] : strokes) {
      [pen.strokeStyle, pen.lineWidth] = [COLOURS[kind], width];
      pen.beginPath();
      [points[0], ...points].forEach((point) => pen.lineTo(...point));
      pen.stroke();
    }
  }

  function pointOf(event) {
    const box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
    return [event.clientX - box.left, event.clientY - box.top].map((offset) => Math.round(offset * scale));
  }
  function begin(event) {
    canvas.setPointerCapture(event.pointerId);
    stroke = { kind, points: [pointOf(event)], width: Math.ceil((brush.value * canvas.width) / canvas.clientWidth) };
  }
  function extend(event) {
    if (stroke) stroke.points.push(pointOf(event)), draw();
  }
  function end() {
    if (stroke) return strokes.push(stroke), (stroke = null), solve();
  }

  /** Each request has the image and all strokes, so that any process can answer. One that knows the session learns only the new ones. */
  async function solve() {
    if (solving) return void (stale = true);
    if (new Set(strokes.map((each) => each.kind)).size < 2) {
      [mask, state.textContent] = [null, "Draw on the object, and on the background."];
      return draw();
    }
    const body = new FormData(), [started, mine, count] = [performance.now(), file, strokes.length];
    session ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
    body.append("image", file);
    body.append("drawing", JSON.stringify({ session, strokes }));
    solving = true;
    try {
      const blob = await (await send("POST", "segment", { body })).blob(), bitmap = await createImageBitmap(blob);
      if (mine === file) [mask, state.textContent] = [{ blob, bitmap }, `${count} strokes · ${Math.round(performance.now() - started)} ms`];
    } finally {
      solving = false;
      draw();
    }
    if (stale) (stale = false), await solve();
  }

  function save() {
    if (!mask) throw new Error("There is no mask yet.");
    h("a", { href: URL.createObjectURL(mask.blob), download: "mask.png" }).click();
  }

  const undo = () => image && (strokes.pop(), solve());
  const key = (event) => ({ o: () => choose("object"), b: () => choose("background"), z: undo })[event.key]?.();
  choose("object");
  const tools = h("div.row", kinds, field("Brush", brush), button("Undo", undo), button("Clear", () => image && ((strokes = []), solve())), button("Save mask", save), state);
  const drop = dropZone("Drop an image here, or click to pick one", open, { accept: "image/*", "aria-label": "Image" });
  return { node: h("div.stack", h("h1", "Segment an image"), card("Strokes", "O for object, B for background, Z to undo", h("div.stack", tools, canvas, drop))), key };
}
