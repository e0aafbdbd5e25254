// Questions that stop everything else.

import { panel } from "./action.js";
import { button, h } from "./dom.js";

/** `choices` maps each button's text to its work. If that fails, the dialog stays open with the error.
 *  Resolves to what the work returns, or to null if it is cancelled. */
export function ask(content, choices, cancel = "Cancel") {
  return new Promise((resolve) => {
    const form = panel(), end = (value) => (dialog.close(), dialog.remove(), resolve(value)); // Closing gives the focus back.
    const buttons = Object.keys(choices).map((text, i) => h(i ? "button" : "button.primary", { value: text }, text));
    const onsubmit = form.act(async ({ submitter }) => end((await choices[(submitter ?? buttons[0]).value]()) ?? true));
    form.fill(h("form.stack", { onsubmit }, content, h("div.row", buttons, button(cancel, () => end(null)))));
    const oncancel = (event) => form.isBusy() && event.preventDefault();
    const dialog = document.body.appendChild(h("dialog", { "aria-label": "Question", oncancel, onclose: () => end(null) }, form.node));
    dialog.showModal();
  });
}

/** Something to look at, which has its own controls. */
export function showOver(title, content) {
  const dialog = h("dialog.wide", { "aria-label": title, onclose: () => dialog.remove() }, h("div.stack", h("h2", title), content, h("div", button("Close", () => dialog.close()))));
  document.body.appendChild(dialog).showModal();
  return dialog;
}
