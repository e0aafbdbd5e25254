// The samples whose labels look wrong.
import { panel } from "./action.js";
import { api } from "./api.js";
import { button, empty, fill, h } from "./dom.js";
import { classList } from "./labels.js";
import { sampleList, withValues } from "./sample-list.js";
import { rounded } from "./tasks.js";

const N_SHOWN = 36, RARE_ERROR = 0.01;

export function suspects(status) {
  const form = panel(), state = h("div"), list = sampleList(status);
  async function load() {
    list.show([]);
    fill(state, empty("Comparing each label with its neighbours'…"));
    const reply = await api("GET", [status.name, "suspects"], { query: { limit: N_SHOWN } }).finally(() => fill(state));
    const found = reply.suspects.filter((each) => (each.suggested_support ?? RARE_ERROR) > each.support);
    list.show(await withValues(status, found.map((each) => ({ ...each, suggested: rounded(each.suggested) }))));
    fill(state, !found.length && empty("No label looks wrong."));
  }
  const about = h("span.soft", "The samples whose labels least fit their neighbours', worst first. A pinned sample is trusted, and leaves this list.");
  form.fill(h("div.heading", about, button("Look again", form.act(load), ".small")));
  form.run(load);
  return { node: h("div.stack", form.node, classList(status), state, list.node) };
}
