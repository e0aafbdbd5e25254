// Labelling the review queue from the keyboard.

import { api, storedPicture } from "./api.js";
import { button, card, classList, clip, count, empty, field, fill, h, pairs, percent, ranked, table, when } from "./dom.js";

const BATCH = 10, MAX_SHOWN = 200;

export function review({ name, input }) {
  const node = h("div", empty("Choosing what is most worth labelling…")), skipped = new Set(), done = [];
  let queue = [], classes = [], waiting = null, busy = false, choices = [], other = null;

  async function load() {
    const reply = await api("GET", [name, "review"], { query: { limit: Math.min(1000, BATCH + skipped.size) } });
    [queue, waiting] = [reply.predictions.filter(({ id }) => !skipped.has(id)), reply.waiting];
  }

  /** One at a time, so that a key that is pressed twice cannot label a sample that nobody has seen. */
  async function step(work) {
    if (busy) return;
    busy = true;
    try {
      await work(queue[0]);
      if (!queue.length) await load();
    } finally {
      busy = false;
      draw();
    }
  }

  const unlessGone = (error) => (error.status === 404 ? null : Promise.reject(error));
  const label = (text) => step(async (item) => {
    const reply = await api("POST", [name, "labels"], { body: { id: item.id, label: text }, query: { wait: queue.length === 1 } }).catch(unlessGone);
    queue.shift();
    if (!reply) throw new Error("That prediction no longer waits, so its label was not learnt.");
    waiting -= !item.again;
    done.push(item);
  });
  const skip = () => step(() => skipped.add(queue.shift().id));
  const dismiss = () => step(async (item) => {
    await api("DELETE", [name, item.again ? "samples" : "review", item.id]).catch(unlessGone);
    waiting -= !queue.shift().again;
  });
  const back = () => done.length && step(() => queue.unshift({ ...done.pop(), again: true }));

  function draw() {
    const item = queue[0];
    if (!item) {
      const text = waiting ? "You have skipped all that is left." : "Nothing waits for a label. Predictions that are sent with an id come here.";
      return fill(node, h("div.card", empty(text), done.length > 0 && button("Back to the last one", back)));
    }
    const likeliest = ranked(item.probabilities);
    choices = [...likeliest, ...classes.filter((each) => !Object.hasOwn(item.probabilities, each)).map((each) => [each, null])].slice(0, 9);
    other = h("input", { list: "classes", required: true });
    const sample = input === "features" || item.features
      ? table(["Feature", "Value"], Object.entries(item.features ?? {}).slice(0, MAX_SHOWN).map(([key, value]) => [clip(key), String(value ?? "–")]))
      : storedPicture(name, item.id, !item.again, "img.large");
    const about = [item.id, when(item.predicted_at), item.served ? `answered ${item.served}` : "gave no answer", pairs(item.metadata)];
    fill(node, h("div.columns",
      h("section.card.stack", sample, h("small", { id: "reviewed" }, about.filter(Boolean).join(" · "))),
      card("Which is it?", `${count(waiting)} waiting · ${count(done.length)} labelled now`, h("div.stack", { style: { gap: "6px" } },
        choices.map(([text, share], i) => button([h("kbd", i + 1), clip(text), share !== null && h("small", percent(share))], () => label(text), ".choice")),
        h("form.row", { onsubmit: () => label(other.value.trim()) }, field(["Another or a new class ", h("kbd", "N")], other), classList(classes), h("button", "Label")),
        h("div.row", { style: { marginTop: "10px" } }, button(["Skip ", h("kbd", "S")], skip), button(["Dismiss ", h("kbd", "D")], dismiss), button(["Back ", h("kbd", "B")], back))))));
  }

  function key(event) {
    if (event.target === other) return event.key === "Escape" && other.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const pressed = event.key.toLowerCase();
    if (pressed === "b") return back();
    if (!queue.length) return;
    if (pressed === "n") return event.preventDefault(), other.focus();
    const choice = choices[pressed === "enter" && event.target === document.body ? 0 : pressed - 1];
    return choice ? label(choice[0]) : pressed === "s" ? skip() : pressed === "d" ? dismiss() : null;
  }

  function update(now) {
    classes = now.classes;
    if (!queue.length && now.waiting !== waiting) return step(() => null);
  }

  return { node, key, update };
}
