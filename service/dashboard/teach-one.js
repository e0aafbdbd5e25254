// Typing or pasting one sample, and its label.

import { panel } from "./action.js";
import { api } from "./api.js";
import { card, h, toast } from "./dom.js";
import { bodyOf, sampleForm } from "./sample-form.js";
import { labelEditor, labelText } from "./tasks.js";

/** `desk` is as in teach.js. */
export function typedSample(desk) {
  const own = panel();

  function draw(status) {
    const fields = sampleForm(status, own), editor = labelEditor(status, "Its label");
    async function send() {
      const [sample, label] = [await fields.read(), await editor.read()];
      if (label === null) return;
      const body = bodyOf(sample, { id: sample.id, label, metadata: desk.metadata() });
      const { learned } = await api("POST", [status.name, "samples"], { body, query: { wait: true } });
      toast(`${learned ? "Learnt" : "Stored"} as ${labelText(label)}.`);
      draw(await api("GET", [status.name]));
    }
    own.fill(h("form.stack", { onsubmit: own.act(send) }, fields.node, h("div.row", editor.node, h("button.primary", "Learn it"))));
  }

  draw(desk.status());
  return card("Or type one", null, own.node);
}
