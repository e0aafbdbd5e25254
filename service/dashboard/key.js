// The key in use, which is kept for this tab only, and what it may do.

import { caution, h } from "./dom.js";

let known = null; // {name, scopes, models, rate_limit}, as the service last told it

export const secret = () => sessionStorage.getItem("key");
export const currentKey = () => known;
export const learnKey = (key) => (known = key);
export const may = (scope) => Boolean(known?.scopes.some((each) => each === scope || each === "admin"));

/** Null signs out. */
export function useSecret(given) {
  if (given === null) sessionStorage.removeItem("key");
  else sessionStorage.setItem("key", given);
  known = null;
}

/** A notice if the key lacks the scope, and else false. `what` follows "may not". */
export const unlessMay = (scope, what) => !may(scope) && caution(`This key may not ${what}. That needs the scope `, h("code", scope), ".");

/** The control, which is disabled if the key lacks the scope. */
export function needing(scope, control) {
  return may(scope) ? control : Object.assign(control, { disabled: true, title: `This needs a key with the scope ${scope}.` });
}
