// Resetting and deleting a model.

import { panel } from "./action.js";
import { api } from "./api.js";
import { ask } from "./dialog.js";
import { button, card, h, toast } from "./dom.js";
import { needing } from "./key.js";
import { counted } from "./text.js";

export function startOver(status) {
  const own = panel(), samples = () => counted(status.samples_learned, "sample");

  async function reset() {
    const { name } = status;
    const question = h("p", `Reset ${name}? It forgets its ${samples()}, and its classes, columns and generations. Its settings stay. That cannot be undone.`);
    if (await ask(question, { Reset: () => api("POST", [name, "reset"]) })) toast(`Reset ${name}.`);
  }

  async function remove() {
    const { name } = status;
    const question = h("p", `Delete ${name}, with its ${samples()} and all else that is stored of it? That cannot be undone.`);
    await ask(question, { Delete: async () => (await api("DELETE", [name]), toast(`Deleted ${name}.`), (location.hash = "#/")) });
  }

  const control = (text, work) => needing("admin", button(text, own.act(work), ".danger"));
  return card("Start over", null, own.fill(h("div.row", control("Reset model", reset), control("Delete model", remove))));
}
