// The dialog that asks the operator something, or tells why a step has failed.

import { find } from "./dom.js";
import { withoutErrorNames } from "./text.js";

let lastAnswer = Promise.resolve(false);

/**
 * Resolves to whether the button `yes` was pressed. Without that text, the dialog can only be closed.
 * A question waits until the earlier ones are answered.
 */
export function askOperator(text, yes = "", wantsToken = false) {
  lastAnswer = lastAnswer.then(() => showQuestion(text, yes, wantsToken));
  return lastAnswer;
}

function showQuestion(text, yes, wantsToken) {
  const dialog = find("#question");
  find("#question-text").textContent = withoutErrorNames(text);
  Object.assign(find("#yes"), { textContent: yes, hidden: !yes });
  Object.assign(find("#token"), { value: "", hidden: !wantsToken, disabled: !wantsToken });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
