// Labelling the review queue from the keyboard.
//
// Back takes the last step back. A dismissal cannot be taken back once the service has it, so it is held here until it
// is too old for that, or the page is left. If it never gets there, the prediction merely goes on waiting.

import { panel } from "./action.js";
import { api, unlessGone } from "./api.js";
import { ask } from "./dialog.js";
import { button, card, clip, empty, featureTable, field, h, passage } from "./dom.js";
import { may } from "./key.js";
import { classList, labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { labelEditor, labelText, number, taskOf } from "./tasks.js";
import { count, nameOf, otherMetadata, percent, ranked, when } from "./text.js";

const BATCH = 10, MAX_ASKED = 1000, N_UNDONE = 20, N_CHOICES = 9;

export function review(status) {
  const { name, input } = status, isExclusive = taskOf(status) === "classification";
  // An item is a waiting prediction. It keeps its picture in `shown`, and its label in `given` once it has one.
  const page = panel(), skipped = new Set(), dismissed = new Set(), other = h("input", { list: "classes", required: true });
  let queue = [], steps = [], classes = [], waiting = null, nLabelled = 0, choices = [], drawn = null;

  async function load() {
    waiting = null; // until it is known again
    const reply = await api("GET", [name, "review"], { query: { limit: Math.min(MAX_ASKED, BATCH + skipped.size + dismissed.size) } });
    [queue, waiting] = [reply.predictions.filter(({ id }) => !skipped.has(id) && !dismissed.has(id)), reply.waiting];
  }

  async function sendDismissal(id) {
    dismissed.delete(id);
    if (await api("DELETE", [name, "review", id], { keepalive: true }).catch(unlessGone)) waiting--;
  }

  const step = (work) => page.run(async () => {
    try {
      await work(queue[0]);
      const oldest = steps.length > N_UNDONE && steps.shift();
      if (dismissed.has(oldest.id)) await sendDismissal(oldest.id);
    } finally {
      if (!queue.length) await load().finally(draw);
      else draw();
    }
  });

  const label = (typed) => step(async (item) => {
    const text = await (isExclusive ? meantLabel(typed, classes) : typed.read());
    if (text === null) return;
    const { now, isMine } = await labelIfUnchanged(name, item.id, text, item.given ?? null);
    if (item.given === undefined) [waiting, nLabelled] = [waiting - 1, nLabelled + isMine];
    queue.shift();
    if (now === null) throw new Error(`${nameOf(item)} no longer waits, so your label was not learnt. Someone has labelled or dismissed it, or it has expired.`);
    steps.push(Object.assign(item, { given: now }));
    if (!isMine) throw new Error(`Someone else has labelled ${nameOf(item)} as ${labelText(now)}, and that stands. To change it, go back.`);
  });

  const skip = () => step((item) => {
    if (item.given === undefined) skipped.add(item.id);
    steps.push(queue.shift());
  });

  const dismiss = () => step(async (item) => {
    if (item.given !== undefined) return deleteSample(item);
    dismissed.add(item.id);
    steps.push(queue.shift());
  });

  async function deleteSample(item) {
    if (!may("admin")) throw new Error("It is a sample now. This key may correct its label, but not delete it.");
    const question = h("p", `${nameOf(item)} has been learnt as ${labelText(item.given)}. Delete that sample? That cannot be undone.`);
    if (await ask(question, { Delete: () => api("DELETE", [name, "samples", item.id]).catch(unlessGone) })) queue.shift();
  }

  const back = () => steps.length && step(() => {
    const item = steps.pop();
    skipped.delete(item.id);
    dismissed.delete(item.id);
    queue = [item, ...queue.filter(({ id }) => id !== item.id)];
  });

  const keyed = (text, letter, work, disabled = false) => Object.assign(button([`${text} `, h("kbd", letter)], work), { disabled });

  function drawNothing() {
    const text = skipped.size ? "You have skipped all that is left." : "Nothing waits for a label. Predictions that are sent with an id come here.";
    const why = waiting === null ? h("div", button("Try again", () => step(() => null))) : empty(text);
    page.fill(h("div.card.stack", why, steps.length > 0 && h("div", keyed("Back", "B", back))));
  }

  function draw() {
    const item = queue[0];
    if (!item) return (drawn = null), drawNothing();
    const isLabelled = item.given !== undefined, unlikely = classes.filter((each) => !Object.hasOwn(item.probabilities, each));
    choices = !isExclusive ? [] : [...ranked(item.probabilities), ...unlikely.map((each) => [each, null])].slice(0, N_CHOICES);
    if (item !== drawn) other.value = "";
    drawn = item;
    const hasImage = item.has_image ?? (input === "image" || (!input && !item.features && !item.text));
    if (hasImage && !item.shown?.src) item.shown = storedPicture(name, item.id, { waiting: !isLabelled, selector: "img.large" });
    const content = [item.shown, item.text && passage(item.text), input !== "text" && (input === "features" || item.features) && featureTable(item.features)];
    const editor = !isExclusive && labelEditor({ ...status, classes }, "Its label", item.given ?? item.labels, item.probabilities);
    const expected = item.value != null && h("p.soft", `It now expects ${number(item.value)}${item.interval ? `, from ${item.interval.map(number).join(" to ")}` : ""}.`);
    const about = [...new Set([nameOf(item), item.id]), when(item.predicted_at), item.served !== null ? `answered ${labelText(item.served)}` : "gave no answer", otherMetadata(item)];
    const choice = ([text, share], i) => button([h("kbd", i + 1), clip(text), share !== null && h("small", percent(share))], () => label(text), ".choice");
    const onsubmit = (event) => (event.preventDefault(), other.blur(), label(editor || other.value));
    page.fill(h("div.columns",
      h("section.card.stack", content, h("small", { id: "reviewed" }, about.filter(Boolean).join(" · "))),
      card("Which is it?", `${count(Math.max(0, waiting - dismissed.size))} waiting · ${count(nLabelled)} labelled now`, h("div.stack",
        isLabelled && h("p.notice.news", `This is labelled ${labelText(item.given)}. Another label corrects that.`),
        h("div.stack.choices", choices.map(choice)),
        expected,
        h("form.row", { onsubmit }, editor ? editor.node : [field(["Another or a new class ", h("kbd", "N")], other), classList(classes)], h("button", "Label")),
        h("div.row", keyed(isLabelled ? "Keep" : "Skip", "S", skip), keyed(isLabelled ? "Delete" : "Dismiss", "D", dismiss), keyed("Back", "B", back, !steps.length))))));
  }

  function key(event) {
    if (event.target.matches?.("input:not([type=checkbox])")) return event.key === "Escape" && event.target.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const pressed = event.key.toLowerCase();
    if (pressed === "b") return back();
    if (!queue.length) return;
    if (pressed === "n") return event.preventDefault(), other.focus();
    const choice = choices[pressed === "enter" && event.target === document.body ? 0 : pressed - 1];
    return choice ? label(choice[0]) : pressed === "s" ? skip() : pressed === "d" ? dismiss() : null;
  }

  let lastCount = null; // of all that wait, by the status
  function update(now) {
    classes = now.classes;
    if (queue.length || now.waiting === lastCount || page.isBusy()) return;
    const isFirst = lastCount === null;
    lastCount = now.waiting;
    if (isFirst || now.waiting > skipped.size + dismissed.size) step(() => null);
  }

  const leave = () => Promise.allSettled([...dismissed].map(sendDismissal));

  page.fill(empty("Choosing what is most worth labelling…"));
  return { node: page.node, key, update, leave };
}
