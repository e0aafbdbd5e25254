// Typing or pasting one sample, and its label.
import { panel } from "./action.js";
import { card, fill, h, toast } from "./dom.js";
import { sampleForm, shapeOf, teachSample } from "./sample-form.js";
import { following } from "./state.js";
import { labelEditor } from "./tasks.js";

/** `desk` is as in teach.js. */
export function typedSample(desk) {
  const own = panel(), { status } = desk, form = h("form.stack", { onsubmit: own.act(send) });
  let fields, editor;

  function draw() {
    [fields, editor] = [sampleForm(status, own), labelEditor(status, "Its label")];
    fill(form, fields.node, h("div.row", editor.node, h("button.primary", "Learn it")));
  }

  async function send() {
    const [sample, label] = [fields.read(), await editor.read()];
    if (label === null) return;
    toast(await teachSample(status.name, sample, label, { metadata: desk.metadata() }));
    draw();
  }

  return card("Or type one", null, own.fill(following(form, () => shapeOf(status), draw)));
}
