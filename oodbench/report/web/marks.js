// The reader's marks on labels, together with those that the run has obeyed, and the file that they are saved in.

import { element } from "report/dom";
import { count } from "report/text";

const TITLES = { "": "not marked", right: "label is right", wrong: "label is wrong", unsure: "cannot tell" };
const OPPOSITE = { right: "wrong", wrong: "right" };
const STAGES = { saved: "", changed: ", not yet saved", sent: ". Check that label-review.csv was saved." };
const HEADER = ["sample", "set", "fold", "label", "mark", "detectors_wrong", "detectors"];

/** Returns a line of CSV in which no spreadsheet finds a formula, by the rule of `as_text` in files/csv_cells.py. */
function csvLine(cells) {
  const disarmed = cells.map(String).map((cell) => (/^[=+\-@\t\r']/.test(cell) ? `'${cell}` : cell));
  return `${disarmed.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",")}\r\n`;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/**
 * Each mark is a line of the file: an object with the keys of HEADER. Its `label` is that of the user's own data. So
 * where an earlier mark has changed a label, "right" on the page is "wrong" in the file. An earlier mark that is taken
 * back keeps its line, with a blank mark, because a run refuses a file without lines.
 */
export class Marks {
  #lines = new Map();
  #labelsInTheData = new Map();
  #listeners = [];
  #stage = "saved"; // or "changed", or "sent" to the browser, which tells no page whether a download has succeeded

  constructor({ marks, ofParts }) {
    this.ofParts = ofParts;
    for (const line of marks) {
      this.#lines.set(this.#key(line), line);
      this.#labelsInTheData.set(this.#key(line), line.label);
    }
    addEventListener("beforeunload", (event) => {
      if (this.#stage !== "saved") event.preventDefault();
    });
  }

  /** Returns a menu that marks one sample. `shown` is its line without a mark, with the label that the page shows. */
  menu(shown) {
    const key = this.#key(shown);
    const label = this.#labelsInTheData.get(key) ?? shown.label;
    const translate = (mark) => (label === shown.label ? mark : (OPPOSITE[mark] ?? mark));
    const options = Object.entries(TITLES).map(([value, title]) => new Option(title, value));
    const select = element("select", { ariaLabel: `The label of ${shown.sample}`, autocomplete: "off" }, ...options);
    select.addEventListener("change", () => {
      const wasObeyed = this.#labelsInTheData.has(key);
      if (select.value || wasObeyed) this.#lines.set(key, { ...shown, label, mark: translate(select.value) });
      else this.#lines.delete(key);
      this.#setStage(this.#lines.size ? "changed" : "saved");
    });
    this.#onChange(() => {
      select.value = translate(this.#lines.get(key)?.mark ?? "");
    });
    return select;
  }

  /** Makes `button` download all the marks, `status` count them, and `confirm` say that the file has arrived. */
  connect(button, status, confirm) {
    const earlier = this.#labelsInTheData.size;
    const ofEarlierRuns = earlier ? ` (the run has obeyed ${count(earlier)})` : "";
    button.addEventListener("click", () => this.#save());
    confirm.addEventListener("click", () => {
      this.#setStage("saved");
      button.focus();
    });
    this.#onChange(() => {
      confirm.hidden = this.#stage !== "sent";
      button.disabled = !this.#lines.size;
      const marked = [...this.#lines.values()].filter((line) => line.mark);
      status.textContent = `${count(marked.length)} marked${ofEarlierRuns}${STAGES[this.#stage]}`;
    });
  }

  /** A part is in one fold. With classes for folds, one sample may have another label in each. */
  #key(line) {
    return JSON.stringify(this.ofParts ? [line.sample] : [line.sample, line.set, line.fold]);
  }

  #onChange(listener) {
    this.#listeners.push(listener);
    listener();
  }

  #setStage(stage) {
    this.#stage = stage;
    for (const listener of this.#listeners) listener();
  }

  #save() {
    const rows = [...this.#lines.values()].map((line) => HEADER.map((column) => line[column] ?? ""));
    const text = [HEADER, ...rows].map(csvLine).join("");
    download("label-review.csv", `\ufeff${text}`); // the byte-order mark tells Excel that this is UTF-8
    this.#setStage("sent");
  }
}
