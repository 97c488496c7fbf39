// Two lists of samples whose labels the reader can mark: good ones that look bad, and those that most detectors get wrong.

import { CardList, card, cardOf } from "report/cards";
import { columnValue } from "report/data";
import { byId, element } from "report/dom";
import { Marks } from "report/marks";

const ROLES = { train: "training", holdout: "held out" };

function foldOf(run, sample) {
  return run.views.length > 1 ? run.views.find((view) => sample < view.stop).name : "";
}

function showSuspects(run, marks) {
  const { about, suspects } = run.review;
  const detector = run.detectors.find(({ name }) => name === run.review.detector);
  const makeCard = ({ position, name, role, foldName, distance, standsOut }) => {
    const fold = run.views.length > 1 ? foldName : "";
    const [label] = run.sides;
    const howFar = `${distance < 0 ? "" : "+"}${distance.toFixed(1)}`;
    const verdict = standsOut ? element("strong", {}, `${howFar}, stands out`) : howFar;
    const menu = marks.menu({ sample: name, set: role, fold, label });
    return cardOf(run, position, name, [label, ROLES[role], fold], detector, verdict, menu);
  };
  byId("suspects").hidden = !about;
  byId("about-suspects").textContent = about;
  byId("suspect-details").hidden = !suspects.length;
  new CardList(byId("suspect-list"), makeCard).show("The highest scores", suspects);
}

function showDoubtful(run, marks) {
  const sets = run.columns.find((column) => column.key === "set");
  const makeCard = (sample) => {
    const fold = foldOf(run, sample);
    const menu = marks.menu({
      sample: run.names[sample],
      set: columnValue(sets, sample),
      fold,
      label: run.sides[run.isBad[sample]],
      detectors_wrong: run.votes[sample],
      detectors: run.detectors.length,
    });
    const votes = `${run.votes[sample]} of ${run.detectors.length} disagree`;
    return card(run, sample, null, [fold, votes].filter(Boolean).join(": "), menu);
  };
  const doubtful = [...run.votes.keys()].filter((sample) => 2 * run.votes[sample] > run.detectors.length);
  const hasPicture = (sample) => Number(sample in run.pictures);
  doubtful.sort((one, other) => run.votes[other] - run.votes[one] || hasPicture(other) - hasPicture(one));
  new CardList(byId("review-list"), makeCard).show("Doubtful labels", doubtful);
  byId("save-marks").closest(".saving").hidden = !doubtful.length;
}

/** Returns what to do with the saved file. */
function nextStep({ ofParts, isObeyed }) {
  if (!ofParts) return ["Marks change no result. Move or remove the samples themselves, and run again."];
  const effect = "A label that is wrong is then changed, and a sample of which you cannot tell is left out.";
  const key = (text) => element("code", {}, text);
  if (isObeyed) {
    const replace = "The saved file has the earlier marks too. Put it in place of the protocol's ";
    return [replace, key("label_review"), `, and run again. ${effect}`];
  }
  const add = ["Put the saved file beside the protocol, add ", key("label_review: label-review.csv")];
  return [...add, " under ", key("data.table"), `, and run again. ${effect}`];
}

export function startReview({ run }) {
  const marks = new Marks(run.review);
  showSuspects(run, marks);
  showDoubtful(run, marks);
  for (const box of document.querySelectorAll(".saving")) {
    marks.connect(box.querySelector("button"), box.querySelector("[role=status]"), box.querySelector(".confirm"));
    box.querySelector(".hint").append(...nextStep(run.review));
  }
}
