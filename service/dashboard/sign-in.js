// Asking for a key, and showing which one is in use.

import { panel } from "./action.js";
import { readLive } from "./api.js";
import { button, field, h } from "./dom.js";
import { useSecret } from "./key.js";

export function signIn(why) {
  const form = panel("div.card.narrow"), input = h("input", { type: "password", autocomplete: "off", required: true, autofocus: true });

  async function enter() {
    useSecret(input.value.trim());
    await readLive({}).catch((error) => {
      if (error.status === 429) return; // Only a valid key is told so.
      useSecret(null);
      throw error;
    });
  }

  form.fill(h("form.stack", { onsubmit: form.act(enter) }, field("API key", input),
    h("small", "It is kept for this tab only. Whoever runs the service can make you one."), h("div", h("button.primary", "Sign in"))));
  form.say(why);
  return { node: h("div.stack", h("h1", "Sign in"), form.node) };
}

export function keyInUse({ name, scopes, models, rate_limit }, signOut) {
  const limit = rate_limit && h("small", `${rate_limit} requests a second`);
  if (name === null) return [h("small", "This service needs no key."), limit];
  return [
    h("small", "Signed in with the key"), h("b", name), h("small", scopes.join(", ") || "only reading"),
    models && h("small", `for ${models.join(", ")}`), limit, button("Sign out", signOut, ".small"),
  ];
}
