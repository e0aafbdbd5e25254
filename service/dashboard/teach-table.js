// A dropped table: choosing how it is read, seeing what would be sent, and sending it.

import { panel } from "./action.js";
import { api } from "./api.js";
import { warningNotices } from "./columns.js";
import { button, card, caution, field, h, listing, options, tick } from "./dom.js";
import { knownIds } from "./ids.js";
import { knownNotices, metadataFor } from "./known.js";
import { lookalikeNotices } from "./labels.js";
import { differences, likelyLabel, tablePreview } from "./table-preview.js";
import { TASKS } from "./tasks.js";
import { capital, count, counted, few, plain } from "./text.js";
import { upload } from "./upload.js";

const BATCH_ROWS = 250;
const NO_LABEL = "\n"; // No column has this name, so the service reads only the outline: names, types and first rows.

/** Whether the model has learnt a file of this name whose rows this one does not begin with. See data/origins.py. */
function hasNamesake([{ origin }], status) {
  const namesakes = (status.files ?? []).filter(({ place }) => place === origin?.file?.place);
  return namesakes.length > 0 && namesakes.every(({ salt }) => salt !== origin.file.salt);
}

/** `desk` is {status(), metadata(), progress(text), done()}: see teach.js. */
export async function tablePlan(desk, file) {
  const own = panel(), status = await api("GET", [desk.status().name]), { name } = status;
  let sheet = null, label = null, stated = new Map(), task = null, isQuantity = false;
  let table = null, known = null; // The table has `samples` only if it can be sent as it is now read.

  function read(labelColumn) {
    const query = { file: file.name, label: labelColumn, sheet, columns: JSON.stringify(Object.fromEntries(stated)), skip_bad_rows: true, task };
    return api("POST", [name, "read-table"], { body: file, query }).catch((error) => {
      throw Object.assign(error, { message: error.detail?.startsWith(file.name) ? plain(error.detail) : error.message });
    });
  }

  async function readOutline() {
    [label, stated, task] = [null, new Map(), null];
    table = table && { ...table, columns: [], preview: [], samples: null }; // The sheets stay, should this one be refused.
    table = await read(NO_LABEL);
    label = likelyLabel(table.columns, status);
  }

  async function readSamples() {
    table = { ...table, types: { ...table.types, ...Object.fromEntries(stated) }, samples: null };
    isQuantity = task === "classification";
    if (label === null) return;
    const whole = await read(label).catch((error) => {
      if (!error.detail?.includes("--task")) throw error;
      isQuantity = true;
      throw new Error(`${error.message} Choose another column, or say what the label is.`);
    });
    known = await knownIds(name, whole.samples.map(({ id }) => id));
    table = whole;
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
    const common = desk.metadata(), batches = [];
    const rows = table.samples.map((sample) => ({ ...sample, metadata: metadataFor(known, sample.id, common) }));
    while (rows.length) batches.push(rows.splice(0, BATCH_ROWS));
    upload(name, "row", batches, async (samples) => (await api("POST", [name, "samples"], { body: { samples } })).accepted);
    desk.done();
  }

  function merge(other, first) {
    const merged = (each) => (Array.isArray(each) ? each.map(merged) : each === other ? first : each);
    table.samples.forEach((sample) => (sample.label = merged(sample.label)));
    draw();
  }

  function findings() {
    const { samples, skipped, warnings, columns } = table, labels = [...new Set(samples.flatMap((sample) => sample.label))].filter((each) => typeof each === "string");
    const unlike = differences(columns, label, status), badRows = skipped.map(({ line, reason }) => `Line ${line}: ${capital(plain(reason))}`);
    return [
      h("p", `${counted(samples.length, "row")}${labels.length ? ` in ${counted(labels.length, "class", "classes")}: ${few(labels)}` : ""}.`),
      warningNotices(warnings), lookalikeNotices(status.classes, labels, merge), knownNotices(known, samples.map(({ id }) => id), "row"),
      hasNamesake(samples, status) && caution(`The model has learnt another ${file.name}. This one differs, so all of its rows count as new. `,
        "If it is a corrected copy, first delete the earlier batch under Samples."),
      skipped.length > 0 && caution(listing(`${counted(skipped.length, "row")} cannot be read`, badRows),
        tick(`Skip ${skipped.length === 1 ? "this row" : `these ${count(skipped.length)} rows`}`, { required: true })),
      unlike.length > 0 && caution(h("p", `This table is not like the model's. ${unlike.join(" ")}`), tick("It belongs in this model", { required: true })),
    ];
  }

  function draw() {
    const sheets = h("select", { onchange: choosing(({ value }) => ((sheet = value), readOutline())) }, options(table.sheets, sheet));
    const labels = h("select", { required: true, onchange: choosing(({ value }) => ([label, task] = [value, null])) },
      label === null && h("option", { value: "" }, "Choose…"), options(table.columns, label));
    const isNew = !(status.task || status.samples_learned || status.lag), holds = ([value, text]) => h("option", { value, selected: value === task }, text);
    const tasks = h("select", { onchange: choosing(({ value }) => (task = value === "classification" ? null : value)) }, Object.entries(TASKS).map(holds));
    own.fill(h("form.stack", { onsubmit: own.act(send) },
      h("div.row", table.sheets.length > 1 && field("Sheet", sheets), field("Label column", labels), isNew && field("It holds", tasks)),
      tablePreview(table, label, status, (column) => choosing(({ value }) => stated.set(column, value))),
      label === null && status.label_column && caution(`The model's labels came from the column ${status.label_column}, which this table lacks.`),
      isQuantity && tick("These numbers are classes", { checked: task === "classification", onchange: choosing(({ checked }) => (task = checked ? "classification" : null)) }),
      table.samples && findings(),
      h("div.row", h("button.primary", { disabled: !table.samples }, table.samples ? `Send ${counted(table.samples.length, "row")}` : "Send"), button("Cancel", desk.done))));
  }

  desk.progress(`Reading ${file.name}…`);
  await readOutline();
  await own.run(() => readSamples().finally(draw));
  return card(`Check ${file.name}`, "nothing has been sent yet", own.node);
}
