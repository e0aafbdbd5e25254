// The one way in which anything is done. Controls live in a panel, which runs one action at a time: meanwhile all of
// them are disabled, and if it fails, the error stays beside them until the next.

import { h, refill } from "./dom.js";

export function panel(selector = "div") {
  const controls = h("fieldset.stack"), message = h("p.notice", { role: "alert", hidden: true });
  const node = h(`${selector}.stack`, controls, message);

  function say(text) {
    [message.textContent, message.hidden] = [text ?? "", !text];
    if (text) message.scrollIntoView({ block: "nearest" });
  }

  async function run(work) {
    if (controls.disabled) return;
    const focused = controls.contains(document.activeElement) && document.activeElement;
    if (focused) focused.blur(); // A disabled control that kept the focus would swallow the keyboard.
    say(null);
    controls.disabled = true;
    try {
      await work();
    } catch (error) {
      say(error.message);
    }
    controls.disabled = false;
    if (focused && document.activeElement === document.body) focused.focus({ preventScroll: true });
    dispatchEvent(new Event("acted"));
  }

  /** A handler for a click, a change or a submit. */
  const act = (work) => (event) => {
    if (event.type === "submit") event.preventDefault();
    return run(() => work(event));
  };

  // An action may be over before the second half of a double click, which would then repeat it or hit what came next.
  controls.addEventListener("click", (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.repeats)")) return;
    event.preventDefault();
    event.stopPropagation();
  }, true);

  return { node, run, act, say, isBusy: () => controls.disabled, fill: (...children) => (refill(controls, children), node) };
}
