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
import { button, card, wrap, empty, featureTable, field, fill, h, passage } from "./dom.js";
import { storedInspector } from "./inspection.js";
import { may } from "./key.js";
import { asShown, classList, labelIfUnchanged, meantLabel } from "./labels.js";
import { storedPicture } from "./pictures.js";
import { labelEditor, labelText, number, rounded, taskOf, VERDICTS } from "./tasks.js";
import { count, nameOf, otherMetadata, percent, ranked, when } from "./text.js";

const BATCH = 10, MAX_ASKED = 1000, N_UNDONE = 20, N_CHOICES = 9, N_MADE = 3, LOOK_AGAIN_MS = 5000;
const CHOOSING = "Choosing what is most worth labelling…";

export function review(status) {
  const { name, input } = status, isInspection = status.task === "inspection", isExclusive = isInspection || taskOf(status) === "classification";
  const dismissKey = isInspection ? "X" : "D", made = new Set(); // the classes that were first given here
  // An item is a waiting prediction. It keeps its picture in `shown`, and its label in `given.label` once it has one.
  const page = panel(), tally = h("span"), losses = h("div.stack"), skipped = new Set(), dismissed = new Set(), unsaved = new Set();
  let queue = [], steps = [], waiting = 0, nLabelled = 0, choices = [], other, editor, drawn, turn = Promise.resolve();
  let isLoading = false, hasFailed = false;

  const inTurn = (work) => (turn = turn.then(work).catch((error) => page.say(error.message)).then(draw));
  const isOutOfQueue = ({ id, digest }) => [...queue, ...skipped, ...dismissed, ...unsaved].some((each) => each.id === id && each.digest === digest);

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
  }).then(focusNumber);

  /** It stays until it is closed, since the user may be several predictions further on. */
  function tell(text) {
    const notice = losses.appendChild(h("p.notice", { role: "alert" }, `${text} `, button("Close", () => notice.remove(), ".small")));
    return notice;
  }

  const forget = (item) => (steps = steps.filter((each) => each !== item));
  const bringBack = (item) => (queue = [item, ...queue.filter((each) => each !== item)]);

  /** `before` is what the item showed as given when the user chose `given`. */
  async function save(item, given, before) {
    const { now, isMine } = await labelIfUnchanged(name, item, given.label, before?.label ?? null, given.regions);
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
    given.regions = given.label === "good" ? undefined : item.spotted?.regions();
    for (const each of status.task === "regression" ? [] : [given.label].flat()) if (!status.classes.includes(each)) made.add(each);
    Object.assign(item, { given, refused: null }).notice?.remove();
    unsaved.add(item);
    queue = queue.filter((each) => each !== item);
    steps.push(item);
    inTurn(() => saveOrAsk(item, given, before));
  });

  const skip = () => step((item) => {
    if (!item.given) skipped.add(item);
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
    skipped.delete(item);
    dismissed.delete(item);
    bringBack(item);
  });

  const readOther = () => meantLabel(other.value, { ...status, classes: [...status.classes, ...made] });
  const keyed = (text, letter, work, disabled = false) => Object.assign(button([`${text} `, h("kbd", letter)], work), { disabled });

  function drawNothing() {
    const text = skipped.size ? "You have skipped all that is left." : "Nothing waits for a label. Predictions that are sent with an id come here, and samples without labels.";
    const why = isLoading ? empty(CHOOSING) : hasFailed ? h("div", button("Try again", () => step(() => null))) : empty(text);
    page.fill(h("div.card.stack", why, h("div.row", steps.length > 0 && keyed("Back", "B", back), skipped.size > 0 && button("Show the skipped again", () => step(() => skipped.clear())))));
  }

  /** The item on show is left alone, with its choices in their places and all that has been typed or ticked. */
  function draw() {
    const item = queue[0];
    fill(tally, `${count(Math.max(0, waiting - dismissed.size))} waiting · ${count(nLabelled)} labelled now`);
    if (!item) drawNothing();
    else if (item !== drawn) drawItem(item);
    if (drawn !== (drawn = item)) focusNumber();
  }

  function focusNumber() {
    if (status.task === "regression" && document.activeElement === document.body) page.node.querySelector("form input")?.focus();
  }

  /** [label, probability]. The newest classes are among them, though the item was ranked before there were any. */
  function choicesFor({ probabilities }) {
    const likely = [...ranked(probabilities).map(([each]) => each), ...status.classes], newest = [...made].slice(-N_MADE);
    const all = [...new Set([...(isInspection ? VERDICTS : []), ...likely.slice(0, N_CHOICES - newest.length), ...newest, ...likely])];
    return all.slice(0, N_CHOICES).map((each) => [each, Object.hasOwn(probabilities, each) ? probabilities[each] : null]);
  }

  function drawItem(item) {
    const isLabelled = Boolean(item.given);
    choices = isExclusive ? choicesFor(item) : [];
    other = h("input", { list: "classes", required: true, value: isExclusive && item.refused });
    const hasImage = item.has_image ?? (input === "image" || (!input && !item.features && !item.text));
    if (isInspection) item.spotted ??= storedInspector(name, item, !isLabelled);
    else if (hasImage && !item.shown?.src) item.shown = storedPicture(name, item.id, { waiting: !isLabelled, selector: "img.large" });
    const content = [item.spotted?.node, item.shown, item.text && passage(item.text), input !== "text" && (input === "features" || item.features) && featureTable(item.features)];
    const ticked = item.refused ?? item.given?.label ?? item.labels, order = item.labels && [...item.labels, ...choicesFor(item).map(([each]) => each)];
    editor = !isExclusive && labelEditor(status, "Its label", { label: ticked, probabilities: item.probabilities, order, keyed: true });
    const expected = item.value != null && h("p.soft", `It now expects ${number(item.value)}${item.interval ? `, from ${item.interval.map(number).join(" to ")}` : ""}.`);
    const about = [...new Set([nameOf(item), item.id]), when(item.predicted_at), item.audit && "picked for an audit", item.served !== null ? `answered ${labelText(rounded(item.served))}` : "gave no answer", otherMetadata(item)];
    const choice = ([text, share], i) => button([h("kbd", (isInspection && "GD"[i]) || i + 1), wrap(text), share !== null && h("small", percent(share))], () => label(() => text), ".choice");
    const onsubmit = (event) => (event.preventDefault(), label(editor ? editor.read : readOther));
    page.fill(h("div.columns",
      h("section.card.stack", content, h("small", { id: "reviewed" }, about.filter(Boolean).join(" · "))),
      card("Which is it?", tally, h("div.stack",
        isLabelled && h("p.notice.news", `This is labelled ${labelText(item.given.label)}. Another label corrects that.`),
        h("div.stack.choices", choices.map(choice)),
        expected,
        h("form.row", { onsubmit }, editor ? editor.node : [field(["Another or a new class ", h("kbd", "N")], other), classList(status)], h("button", "Label", editor && [" ", h("kbd", "Enter")])),
        h("div.row", keyed(isLabelled ? "Keep" : "Skip", "S", skip), keyed(isLabelled ? "Delete" : "Dismiss", dismissKey, dismiss), keyed("Back", "B", back, !steps.length))))));
  }

  function key(event) {
    const { target } = event, pressed = event.key.toLowerCase(), steering = { s: skip, b: back, [dismissKey.toLowerCase()]: dismiss };
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
    if (target === other && pressed === "escape") other.value = "";
    const isUntouched = status.task === "regression" && !target.value && Object.hasOwn(steering, pressed); // No number begins so.
    if (target.matches?.("input:not([type=checkbox])") && !isUntouched) return pressed === "escape" && target.blur();
    if (!queue.length && pressed !== "b") return;
    const isEnter = pressed === "enter" && target === document.body, place = isInspection && "gd".includes(pressed) ? "gd".indexOf(pressed) : pressed - 1;
    if (isEnter || pressed === "n" || isUntouched) event.preventDefault(); // It would go on into a field, or a question that it opens.
    if (Object.hasOwn(steering, pressed)) return steering[pressed]();
    if (pressed === "n") return [...page.node.querySelectorAll("form input")].at(-1).focus();
    if (isEnter && (editor || other.value)) return page.node.querySelector("form").requestSubmit();
    const choice = isEnter ? choices.reduce((best, each) => (each[1] > best[1] ? each : best), choices[0]) : choices[place];
    return choice ? label(() => choice[0]) : editor?.boxes?.[place]?.click();
  }

  let last = null; // how many waited when it last looked, and when that was
  function update() {
    const isDue = status.waiting !== last?.waiting || (status.waiting > 0 && Date.now() > last.at + LOOK_AGAIN_MS);
    if (queue.length || isLoading || !isDue) return;
    last = { waiting: status.waiting, at: Date.now() };
    load();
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
