// The dialog that asks the operator something, or tells why a step has failed.

import { find } from "./dom.js";
import { withoutErrorNames } from "./text.js";

/** Resolves to whether the button `yes` was pressed. Without that text, the dialog can only be closed. */
export function askOperator(text, yes = "", wantsToken = false) {
  const dialog = find("#question");
  if (dialog.open) return Promise.resolve(false);
  find("#question-text").textContent = withoutErrorNames(text);
  Object.assign(find("#yes"), { textContent: yes, hidden: !yes });
  Object.assign(find("#token"), { value: "", hidden: !wantsToken, disabled: !wantsToken });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
