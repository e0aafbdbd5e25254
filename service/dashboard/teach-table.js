// A dropped table: choosing how it is read, seeing what would be sent, and sending it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { warningNotices } from "./columns.js";
import { button, card, caution, field, h, listing, options, tick } from "./dom.js";
import { plannedMerges } from "./merges.js";
import { differences, inAnyCase, likelyLabel, tablePreview } from "./table-preview.js";
import { FORMATS, questionIn } from "./table-questions.js";
import { TASKS } from "./tasks.js";
import { capital, count, counted, few, plain } from "./text.js";
import { routeFor, upload, WAITING } from "./upload.js";

const BATCH_ROWS = 250;
const NO_LABEL = "\n"; // No column has this name, so the service reads only the outline: names, types and first rows.

/** `desk` is as in teach.js. */
export async function tablePlan(desk, file) {
  const own = panel(), status = await api("GET", [desk.status.name]), { name } = status, unlabelled = desk.isUnlabelled(), merges = await plannedMerges(status);
  const isNew = !(unlabelled || status.task || status.samples_learned || status.lag);
  let sheet = null, label = null, stated = new Map(), said = {}; // `said` may have the task, and each of FORMATS.
  let table = null, question = null; // The table has `samples` only if it can be sent as it is now read.
  let deletesAbsent = false;

  function read(labelColumn, more = {}) {
    const query = { file: file.name, label: labelColumn, sheet, columns: JSON.stringify(Object.fromEntries(stated)), skip_bad_rows: true, ...said, ...more };
    return api("POST", [name, "read-table"], { body: file, query }).catch((error) => {
      throw Object.assign(error, { message: error.detail?.startsWith(file.name) ? plain(error.detail) : error.message });
    });
  }

  async function readOutline() {
    [label, stated, said, question] = [null, new Map(), {}, null];
    table = table && { ...table, columns: [], label_choices: [], preview: [], samples: null }; // The sheets stay, should this one be refused.
    table = await read(NO_LABEL);
    label = unlabelled ? null : likelyLabel(table, status);
  }

  async function readSamples() {
    table = { ...table, types: { ...table.types, ...Object.fromEntries(stated) }, samples: null };
    [question, deletesAbsent] = [null, false];
    try {
      table = await read(unlabelled ? "label" : (label ?? NO_LABEL), { unlabelled });
    } catch (error) {
      if (error.status !== 422) throw error;
      table = await read(label ?? NO_LABEL, { preview_only: true });
      if (!(question = questionIn(error, table))) throw error;
    }
    if (!table.samples?.some((sample) => Array.isArray(sample.label)) || (said.task ?? status.task) === "multilabel") return;
    table.samples = null;
    if (!isNew || said.task) throw new Error(`The column ${label} has lists of labels, but this model gives each sample one.`);
    said.task = "multilabel";
    await readSamples();
  }

  /** A handler that notes a choice, and reads the table again. */
  const choosing = (note) => own.act(async ({ target }) => {
    try {
      await note(target);
      await readSamples();
    } finally {
      draw();
    }
  });

  function send() {
    const metadata = desk.metadata(), batches = [], ids = deletesAbsent ? table.absent : [];
    const rows = table.samples.map((sample) => ({ ...sample, label: unlabelled ? undefined : merges.merged(sample.label), metadata: { ...sample.metadata, ...metadata } }));
    while (rows.length) batches.push(rows.splice(0, BATCH_ROWS));
    const push = async (samples) => (await api("POST", [name, routeFor(unlabelled)], { body: { samples } })).accepted;
    async function finish() {
      await merges.keep();
      const deleted = ids.length > 0 && (await api("POST", [name, "delete-samples"], { body: { ids } })).deleted;
      return unlabelled ? WAITING : `${comparison()}.${deleted ? ` Deleted ${counted(deleted, "absent row")}.` : ""}`;
    }
    upload({ model: name, noun: "row", metadata, batches, push, finish });
    desk.done();
  }

  const comparison = () => ["new", "changed", "known"].map((kind) => `${count(table.counts[kind])} ${kind}`).join(", ");

  function findings() {
    const { samples, skipped, warnings, columns, absent, shuffled } = table, labels = samples.flatMap((sample) => sample.label).filter((each) => typeof each === "string");
    const classes = [...new Set(labels.map(merges.merged))], unlike = differences(columns, unlabelled ? (inAnyCase(columns, status.label_column ?? "label") ?? null) : label, status, unlabelled);
    const badRows = skipped.map(({ line, reason }) => `Line ${line}: ${capital(plain(reason))}`);
    return [
      h("p", `${counted(samples.length, "row")}${classes.length ? ` in ${counted(classes.length, "class", "classes")}: ${few(classes)}` : ""}. `, h("b", unlabelled ? WAITING : `${comparison()}.`),
        shuffled && " They are sorted by their label, and so are sent in a random order."),
      warningNotices(warnings), merges.notices(labels, draw),
      absent.length > 0 && tick(`Delete the ${counted(absent.length, "row")} that the model has from this file, and that it now lacks`,
        { checked: deletesAbsent, onchange: ({ target }) => (deletesAbsent = target.checked) }),
      skipped.length > 0 && caution(listing(`${counted(skipped.length, "row")} cannot be read`, badRows),
        tick(`Skip ${skipped.length === 1 ? "this row" : `these ${count(skipped.length)} rows`}`, { required: true })),
      unlike.length > 0 && caution(h("p", `This table is not like the model's. ${unlike.join(" ")}`), tick("It belongs in this model", { required: true })),
    ];
  }

  /** For one thing that can be `said`. `choices` maps each value to its text, and "" is to leave it unsaid. */
  function picker(key, title, choices) {
    const option = ([value, text]) => h("option", { value, selected: value === said[key] }, text);
    return field(title, h("select", { onchange: choosing(({ value }) => (said[key] = value || null)) }, Object.entries(choices).map(option)));
  }

  function formatPicker([key, { title, type, choices }]) {
    const matters = Object.values(table.types).includes(type) || Object.values(table.ambiguous).includes(key) || said[key];
    return matters ? picker(key, title, { "": "As the table shows", ...choices }) : null;
  }

  function answerButton({ text, column, type, ...answer }) {
    return button(text, choosing(() => (column ? stated.set(column, type) : Object.assign(said, answer))), ".small");
  }

  function draw() {
    const sheets = h("select", { onchange: choosing(({ value }) => ((sheet = value), readOutline())) }, options(table.sheets, sheet));
    const labels = h("select", { required: true, onchange: choosing(({ value }) => ([label, said.task] = [value, null])) },
      label === null && h("option", { value: "" }, "Choose…"), options(table.label_choices, label));
    const tasks = { [said.task === "classification" ? said.task : ""]: TASKS.classification, regression: TASKS.regression, multilabel: TASKS.multilabel };
    own.fill(h("form.stack", { onsubmit: own.act(send) },
      h("div.row", table.sheets.length > 1 && field("Sheet", sheets), !unlabelled && field("Label column", labels), isNew && picker("task", "It holds", tasks), Object.entries(FORMATS).map(formatPicker)),
      tablePreview(table, label, status, (column) => choosing(({ value }) => stated.set(column, value))),
      label === null && !unlabelled && status.label_column && caution(`The model's labels came from the column ${status.label_column}, which this table lacks.`),
      question && caution(question.text, h("div.row", question.answers.map(answerButton))),
      table.samples && findings(),
      h("div.row", h("button.primary", { disabled: !table.samples }, table.samples ? `Send ${counted(table.samples.length, "row")}` : "Send"), button("Cancel", desk.done))));
  }

  desk.progress(`Reading ${file.name}…`);
  await readOutline();
  await own.run(() => readSamples().finally(draw));
  return card(`Check ${file.name}`, "nothing has been sent yet", own.node);
}
