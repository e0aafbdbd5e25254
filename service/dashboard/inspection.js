// A photo under inspection: its map and its boxes, the nearest good one beside it, and the boxes that the user draws.
import { api } from "./api.js";
import { field, fill, h, tick } from "./dom.js";
import { storedPicture } from "./pictures.js";
import { parseBox } from "./text.js";

const FAINTEST = 0.6, LEAST_SIDE = 0.005; // of the threshold; of the image
const placed = ([left, top, right, bottom]) => ({ left: `${100 * left}%`, top: `${100 * top}%`, width: `${100 * (right - left)}%`, height: `${100 * (bottom - top)}%` });

/** Yellow towards the threshold, and red above it. */
function mapCanvas(map) {
  const pixels = map.flat().flatMap((score) => [255, score > 1 ? 30 : 200, 0, 150 * Math.min(1, (score - FAINTEST) / (1.2 - FAINTEST))]);
  const canvas = h("canvas.map", { width: map[0].length, height: map.length });
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), canvas.width), 0, 0);
  return canvas;
}

/** {node, show(answer), regions()}. Boxes are shares of `crop`, which a stored photo is already cut to. */
export function inspector(model, photo, { crop = null, regions = null } = {}) {
  const [found, drawn, beside, score] = ["div", "div", "figure", "figcaption"].map((each) => h(each));
  const typed = h("input", { placeholder: "Drag on the photo, or type 0.1, 0.4, 0.2, 0.5", oninput: drawBoxes });
  const layer = h("div.layer", { style: placed(crop ?? [0, 0, 1, 1]), onpointerdown: begin, onpointermove: drag, onpointerup: end, onpointercancel: end }, found, drawn);
  const write = (boxes) => ((typed.value = boxes.map((box) => box.map((edge) => +edge.toFixed(3)).join(", ")).join("; ")), drawBoxes());
  const read = () => typed.value.split(";").filter((text) => text.trim()).map((text) => parseBox(text, "A box"));
  let start = null, earlier = [];

  function readable() {
    try {
      return read();
    } catch {
      return []; // It is still being typed.
    }
  }

  function drawBoxes() {
    fill(drawn, readable().map((box) => h("i.box.own", { style: placed(box) })));
  }

  function pointOf({ clientX, clientY }) {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((share) => Math.min(1, Math.max(0, share)));
  }

  function begin(event) {
    if (event.button !== 0) return;
    layer.setPointerCapture(event.pointerId);
    [start, earlier] = [pointOf(event), readable()];
  }

  function drag(event) {
    if (!start) return;
    const [x, y] = pointOf(event), box = [Math.min(x, start[0]), Math.min(y, start[1]), Math.max(x, start[0]), Math.max(y, start[1])];
    write(Math.min(box[2] - box[0], box[3] - box[1]) < LEAST_SIDE ? earlier : [...earlier, box]);
  }

  function end() {
    start = null;
  }

  function show({ map, regions: boxes, score: now, nearest_good: good }) {
    fill(found, map && mapCanvas(map), boxes.map(({ box }) => h("i.box", { style: placed(box) })));
    fill(score, now == null ? "It has no good image to compare with yet." : `Score ${now.toFixed(2)}. Above 1 it is a defect.`);
    fill(beside, good && [h("div.photo", storedPicture(model, good)), h("figcaption", "The nearest good one")]);
  }

  write(regions ?? []);
  photo.className = "";
  const node = h("div.stack", h("div.pair", h("figure", h("div.photo", photo, layer), score), beside),
    tick("Show the map", { checked: true, onchange: ({ target }) => (found.hidden = !target.checked) }), field("Where the defect is, if you want to say", typed));
  return { node, show, regions: () => (typed.value.trim() ? read() : undefined) };
}

/** Of a sample or, with `waiting`, of a prediction. The map comes when it is ready. */
export function storedInspector(model, { id, regions }, waiting = false) {
  const view = inspector(model, storedPicture(model, id, { waiting }), { regions });
  api("GET", [model, "maps", id], { query: { waiting } }).then(view.show, (error) => view.node.append(h("p.soft", `There is no map. ${error.message}`)));
  return view;
}
