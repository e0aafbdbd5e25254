// Giving a model classes by their names, before it has any label for them.
import { panel } from "./action.js";
import { api } from "./api.js";
import { card, field, h, toast } from "./dom.js";
import { needing } from "./key.js";
import { counted } from "./text.js";

/** {node, read()}, which gives a description for each name. */
export function namesField() {
  const text = h("textarea", { rows: 4, dir: "auto", placeholder: "refund\nlogin: cannot sign in, or has lost a password" });
  function read() {
    const lines = text.value.split("\n").filter((line) => line.trim()).map((line) => line.split(/:\s(.*)/));
    if (!lines.length) throw new Error("Type the names of the classes, one on each line.");
    return Object.fromEntries(lines.map(([name, about = ""]) => [name.trim(), about.trim()]));
  }
  return { node: field("Classes, one on each line, with any description after a colon", text), read };
}

export function namesCard({ name }) {
  const own = panel(), names = namesField();
  async function add({ target }) {
    const classes = names.read();
    await api("PUT", [name], { body: { classes } });
    toast(`Named ${counted(Object.keys(classes).length, "class", "classes")}.`);
    target.reset();
  }
  own.fill(h("form.stack", { onsubmit: own.act(add) }, names.node, h("div", needing("admin", h("button", "Add these classes")))));
  return card("Add classes by name", "it guesses from a name until labels take over", own.node);
}
