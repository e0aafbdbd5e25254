// Labelling the review queue from the keyboard.
//
// The next prediction shows at once, while labels are saved behind it in their order. So a key always acts on the one
// that was on the screen when it was pressed.
//
// Back takes the last step back. A dismissal cannot be taken back once the service has it, so it is held here until it
// is too old for that, or the page is left. If it never gets there, the prediction merely goes on waiting.

import { panel } from "./action.js";
import { api, unlessGone } from "./api.js";
import { ask } from "./dialog.js";
import { button, card, clip, empty, featureTable, field, fill, h, passage } from "./dom.js";
import { may } from "./key.js";
import { asShown, classList, labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { labelEditor, labelText, number, taskOf } from "./tasks.js";
import { count, nameOf, otherMetadata, percent, ranked, when } from "./text.js";

const BATCH = 10, MAX_ASKED = 1000, N_UNDONE = 20, N_CHOICES = 9;
const CHOOSING = "Choosing what is most worth labelling…";

export function review(status) {
  const { name, input } = status, isExclusive = taskOf(status) === "classification";
  // An item is a waiting prediction. It keeps its picture in `shown`, and its label in `given.label` once it has one.
  const page = panel(), tally = h("span"), losses = h("div.stack"), skipped = new Set(), dismissed = new Set(), unsaved = new Set();
  let queue = [], steps = [], waiting = 0, nLabelled = 0, choices = [], other, drawn, turn = Promise.resolve();
  let isLoading = false, hasFailed = false;

  const inTurn = (work) => (turn = turn.then(work).catch((error) => page.say(error.message)).then(draw));
  const isOutOfQueue = ({ id, digest }) => skipped.has(id) || [...queue, ...dismissed, ...unsaved].some((each) => each.id === id && each.digest === digest);

  function load() {
    if (isLoading) return;
    [isLoading, hasFailed] = [true, true]; // until it is known to have gone well
    inTurn(async () => {
      const query = { limit: Math.min(MAX_ASKED, BATCH + skipped.size + dismissed.size) };
      const reply = await api("GET", [name, "dashboard-review"], { query }).finally(() => (isLoading = false));
      [queue, waiting, hasFailed] = [[...queue, ...reply.predictions.filter((each) => !isOutOfQueue(each))], reply.waiting, false];
    });
  }

  async function sendDismissal(item) {
    if (!dismissed.delete(item)) return;
    if ((await api("POST", [name, "dashboard-dismiss"], { body: asShown(item), keepalive: true })).dismissed) waiting--;
  }

  const step = (work) => page.run(async () => {
    await work(queue[0]);
    const oldest = steps.length > N_UNDONE && steps.shift();
    if (dismissed.has(oldest)) inTurn(() => sendDismissal(oldest));
    if (!queue.length) load();
    draw();
  });

  /** It stays until it is closed, since the user may be several predictions further on. */
  function tell(text) {
    const notice = losses.appendChild(h("p.notice", { role: "alert" }, `${text} `, button("Close", () => notice.remove(), ".small")));
    return notice;
  }

  const forget = (item) => (steps = steps.filter((each) => each !== item));
  const bringBack = (item) => (queue = [item, ...queue.filter((each) => each !== item)]);

  /** `before` is what the item showed as given when the user chose `given`. */
  async function save(item, given, before) {
    const { now, isMine } = await labelIfUnchanged(name, item, given.label, before?.label ?? null);
    if (!before) [waiting, nLabelled] = [waiting - 1, nLabelled + isMine];
    if (isMine) return void (given.label = now);
    if (now === null) {
      forget(item);
      return void tell(`Your label for ${nameOf(item)} was not learnt. It has been dismissed or deleted, or a newer one has taken its place.`);
    }
    item.given = { label: now };
    if (item === drawn) drawn = null;
    item.notice = tell(`Someone else has labelled ${nameOf(item)} as ${labelText(now)}, and that stands. To change it, go back.`);
  }

  /** A failure stops the keyboard with a question, in which Enter tries the same label again. */
  async function saveOrAsk(item, given, before) {
    const attempt = () => save(item, given, before), what = `${nameOf(item)} was not labelled ${labelText(given.label)}.`;
    const isSaved = await attempt().then(() => true, (error) => ask(h("p.notice", { role: "alert" }, `${what} ${error.message}`), { "Try again": attempt }, "Go back to it"));
    if (item.given === given || isSaved) unsaved.delete(item);
    if (isSaved || item.given !== given) return;
    [item.given, item.refused, drawn] = [before, given.label, null];
    forget(item);
    bringBack(item);
  }

  const label = (read) => step(async (item) => {
    const given = { label: await read() }, before = item.given;
    if (given.label === null) return;
    Object.assign(item, { given, refused: null }).notice?.remove();
    unsaved.add(item);
    queue = queue.filter((each) => each !== item);
    steps.push(item);
    inTurn(() => saveOrAsk(item, given, before));
  });

  const skip = () => step((item) => {
    if (!item.given) skipped.add(item.id);
    steps.push(queue.shift());
  });

  const dismiss = () => step(async (item) => {
    if (item.given) return deleteSample(item);
    dismissed.add(item);
    steps.push(queue.shift());
  });

  async function deleteSample(item) {
    if (!may("admin")) throw new Error("It is a sample now. This key may correct its label, but not delete it.");
    const question = h("p", `${nameOf(item)} has been learnt as ${labelText(item.given.label)}. Delete that sample? That cannot be undone.`);
    const work = () => api("POST", [name, "dashboard-delete"], { body: asShown(item) }).catch(unlessGone);
    await turn;
    if (item.given && (await ask(question, { Delete: work }))) queue = queue.filter((each) => each !== item);
  }

  const back = () => steps.length && step(() => {
    const item = steps.pop();
    skipped.delete(item.id);
    dismissed.delete(item);
    bringBack(item);
  });

  const readOther = () => meantLabel(other.value, status);
  const keyed = (text, letter, work, disabled = false) => Object.assign(button([`${text} `, h("kbd", letter)], work), { disabled });

  function drawNothing() {
    const text = skipped.size ? "You have skipped all that is left." : "Nothing waits for a label. Predictions that are sent with an id come here.";
    const why = isLoading ? empty(CHOOSING) : hasFailed ? h("div", button("Try again", () => step(() => null))) : empty(text);
    page.fill(h("div.card.stack", why, steps.length > 0 && h("div", keyed("Back", "B", back))));
  }

  /** The item on show is left alone, with its choices in their places and all that has been typed or ticked. */
  function draw() {
    const item = queue[0];
    fill(tally, `${count(Math.max(0, waiting - dismissed.size))} waiting · ${count(nLabelled)} labelled now`);
    if (!item) drawNothing();
    else if (item !== drawn) drawItem(item);
    drawn = item;
  }

  function drawItem(item) {
    const isLabelled = Boolean(item.given), unlikely = status.classes.filter((each) => !Object.hasOwn(item.probabilities, each));
    choices = !isExclusive ? [] : [...ranked(item.probabilities), ...unlikely.map((each) => [each, null])].slice(0, N_CHOICES);
    other = h("input", { list: "classes", required: true, value: isExclusive && item.refused });
    const hasImage = item.has_image ?? (input === "image" || (!input && !item.features && !item.text));
    if (hasImage && !item.shown?.src) item.shown = storedPicture(name, item.id, { waiting: !isLabelled, selector: "img.large" });
    const content = [item.shown, item.text && passage(item.text), input !== "text" && (input === "features" || item.features) && featureTable(item.features)];
    const editor = !isExclusive && labelEditor(status, "Its label", { label: item.refused ?? item.given?.label ?? item.labels, probabilities: item.probabilities });
    const expected = item.value != null && h("p.soft", `It now expects ${number(item.value)}${item.interval ? `, from ${item.interval.map(number).join(" to ")}` : ""}.`);
    const about = [...new Set([nameOf(item), item.id]), when(item.predicted_at), item.audit && "picked for an audit", item.served !== null ? `answered ${labelText(item.served)}` : "gave no answer", otherMetadata(item)];
    const choice = ([text, share], i) => button([h("kbd", i + 1), clip(text), share !== null && h("small", percent(share))], () => label(() => text), ".choice");
    const onsubmit = (event) => (event.preventDefault(), label(editor ? editor.read : readOther));
    page.fill(h("div.columns",
      h("section.card.stack", content, h("small", { id: "reviewed" }, about.filter(Boolean).join(" · "))),
      card("Which is it?", tally, h("div.stack",
        isLabelled && h("p.notice.news", `This is labelled ${labelText(item.given.label)}. Another label corrects that.`),
        h("div.stack.choices", choices.map(choice)),
        expected,
        h("form.row", { onsubmit }, editor ? editor.node : [field(["Another or a new class ", h("kbd", "N")], other), classList(status.classes)], h("button", "Label")),
        h("div.row", keyed(isLabelled ? "Keep" : "Skip", "S", skip), keyed(isLabelled ? "Delete" : "Dismiss", "D", dismiss), keyed("Back", "B", back, !steps.length))))));
  }

  function key(event) {
    if (event.target === other && event.key === "Escape") other.value = "";
    if (event.target.matches?.("input:not([type=checkbox])")) return event.key === "Escape" && event.target.blur();
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    const pressed = event.key.toLowerCase(), isEnter = pressed === "enter" && event.target === document.body;
    if (pressed === "b") return back();
    if (!queue.length) return;
    if (pressed === "n") return event.preventDefault(), other.focus();
    if (isEnter) event.preventDefault(); // It would go on to answer a question that it opens.
    if (isEnter && other.value) return label(readOther);
    const choice = choices[isEnter ? 0 : pressed - 1];
    return choice ? label(() => choice[0]) : pressed === "s" ? skip() : pressed === "d" ? dismiss() : null;
  }

  let lastCount = null; // of all that wait, by the status
  function update(now) {
    status = now;
    if (queue.length || now.waiting === lastCount || isLoading) return;
    const isFirst = lastCount === null;
    lastCount = now.waiting;
    if (isFirst || now.waiting > skipped.size + dismissed.size) load();
  }

  const warnOfUnsaved = (event) => unsaved.size && event.preventDefault();
  addEventListener("beforeunload", warnOfUnsaved);

  async function leave() {
    await Promise.allSettled([turn, ...[...dismissed].map(sendDismissal)]);
    removeEventListener("beforeunload", warnOfUnsaved);
  }

  page.fill(empty(CHOOSING));
  return { node: h("div.stack", page.node, losses), key, update, leave };
}
