// The canvas of the Segment page: it shows a photo with its mask and strokes, and turns the pointer into strokes.

import { h } from "./dom.js";

export const COLOURS = { object: "#35e08c", background: "#f2552c" };

/** `brush()` gives {kind, width}, the width in the screen's pixels. `onStroke` gets each finished one. */
export function strokeCanvas(brush, onStroke) {
  const canvas = h("canvas.strokes", { hidden: true, role: "img", "aria-label": "The photo with its mask", onpointerdown: begin, onpointermove: extend, onpointerup: end, onpointercancel: end });
  let shown = null, stroke = null;

  function show(photo, strokes, mask) {
    canvas.hidden = !photo;
    if (!photo) return;
    if (photo !== shown?.photo) {
      [canvas.width, canvas.height] = [photo.copy.width, photo.copy.height];
      canvas.style.width = `min(100%, ${(72 * canvas.width) / canvas.height}vh)`;
    }
    shown = { photo, strokes, mask };
    draw();
  }

  function draw() {
    const pen = canvas.getContext("2d"), { photo, strokes, mask } = shown;
    pen.globalCompositeOperation = "source-over";
    pen.fillStyle = "#fff";
    pen.fillRect(0, 0, canvas.width, canvas.height);
    if (mask) {
      pen.drawImage(mask, 0, 0);
      pen.fillStyle = "#ffffff48"; // lifts black to grey, so that the background is dimmed and not hidden
      pen.fillRect(0, 0, canvas.width, canvas.height);
    }
    pen.globalCompositeOperation = "multiply";
    pen.drawImage(photo.copy, 0, 0);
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
    if (event.button !== 0 || canvas.closest("fieldset:disabled")) return;
    const { kind, width } = brush();
    canvas.setPointerCapture(event.pointerId);
    stroke = { kind, points: [pointOf(event)], width: Math.ceil((width * canvas.width) / canvas.clientWidth) };
  }

  function extend(event) {
    if (!stroke) return;
    stroke.points.push(pointOf(event));
    draw();
  }

  function end() {
    const finished = stroke;
    stroke = null;
    if (finished) onStroke(finished);
  }

  return { node: canvas, show };
}
