// Samples that most detectors get confidently wrong, whose labels the reader can mark and save.

import { CardList, card } from "report/cards";
import { columnValue } from "report/data";
import { byId, element } from "report/dom";
import { count, csvLine } from "report/text";

const MARKS = { "": "not marked", right: "label is right", wrong: "label is wrong", unsure: "cannot tell" };

function foldOf(run, sample) {
  return run.views.length > 1 ? run.views.find((view) => sample < view.stop).name : "";
}

function marksAsCsv(run, marks) {
  const sets = run.columns.find((column) => column.key === "set");
  const rows = [...marks].map(([sample, mark]) => {
    const where = [run.names[sample], columnValue(sets, sample), foldOf(run, sample)];
    return [...where, run.sides[run.isBad[sample]], mark, run.votes[sample], run.detectors.length];
  });
  const header = ["sample", "set", "fold", "label", "mark", "detectors_wrong", "detectors"];
  return `\ufeff${[header, ...rows].map(csvLine).join("")}`; // the byte-order mark tells Excel that this is UTF-8
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function startReview({ run }) {
  const marks = new Map();
  let isSaved = true;
  const showCount = () => {
    byId("save-marks").disabled = !marks.size;
    byId("mark-count").textContent = `${count(marks.size)} marked${isSaved ? "" : ", not yet saved"}`;
  };
  const makeCard = (sample) => {
    const options = Object.entries(MARKS).map(([value, title]) => new Option(title, value));
    const select = element("select", { ariaLabel: `The label of ${run.names[sample]}` }, ...options);
    select.addEventListener("change", () => {
      if (select.value) marks.set(sample, select.value);
      else marks.delete(sample);
      isSaved = !marks.size;
      showCount();
    });
    const votes = `${run.votes[sample]} of ${run.detectors.length} disagree`;
    return card(run, sample, null, [foldOf(run, sample), votes].filter(Boolean).join(": "), select);
  };

  const suspects = [...run.votes.keys()].filter((sample) => 2 * run.votes[sample] > run.detectors.length);
  const hasPicture = (sample) => Number(sample in run.pictures);
  suspects.sort((one, other) => run.votes[other] - run.votes[one] || hasPicture(other) - hasPicture(one));
  new CardList(byId("review-list"), makeCard).show("Doubtful labels", suspects);
  byId("about-review").textContent =
    "A label is doubtful if more than half of the detectors score its sample beyond the median of the other label. " +
    "It may be wrong, or the sample just hard. Marks change no result. Correcting only these labels would flatter the detectors.";
  byId("save-marks").parentElement.hidden = !suspects.length;
  byId("save-marks").addEventListener("click", () => {
    download("label-review.csv", marksAsCsv(run, marks));
    isSaved = true;
    showCount();
  });
  addEventListener("beforeunload", (event) => {
    if (!isSaved) event.preventDefault();
  });
  showCount();
}
