// Typing or pasting one sample, and its label.

import { panel } from "./action.js";
import { api } from "./api.js";
import { card, h, toast } from "./dom.js";
import { sampleForm, teachSample } from "./sample-form.js";
import { labelEditor } from "./tasks.js";

/** `desk` is as in teach.js. */
export function typedSample(desk) {
  const own = panel();

  function draw(status) {
    const fields = sampleForm(status, own), editor = labelEditor(status, "Its label");
    async function send() {
      const [sample, label] = [fields.read(), await editor.read()];
      if (label === null) return;
      toast(await teachSample(status.name, sample, label, desk.metadata()));
      draw(await api("GET", [status.name]));
    }
    own.fill(h("form.stack", { onsubmit: own.act(send) }, fields.node, h("div.row", editor.node, h("button.primary", "Learn it"))));
  }

  draw(desk.status());
  return card("Or type one", null, own.node);
}
