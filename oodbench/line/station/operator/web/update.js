// The model's panel, and the dialog that shows what an update would change before it is accepted.

import { find, wrap } from "./dom.js";
import { askOperator } from "./question.js";
import { markableCard, plainCard } from "./rejects.js";
import { act } from "./server.js";
import { counted, timeOf, withoutErrorNames } from "./text.js";

const TITLES = {
  working: "Preparing the update",
  ready: "What the update would change",
  loading: "Accepted. The new model is loading",
  suspect: "These look like real defects",
  refused: "The update was refused",
  outdated: "The marks have changed",
};
const NEXT_STEPS = { ready: "Accept", suspect: "They are good: go on", outdated: "Prepare again" };

let update = null;
let drawn = ""; // the attempt and state in the dialog
let opensWhenBegun = false;

export function setUpUpdate() {
  find("#update").onclick = async () => {
    if (update.attempt) find("#preview").showModal();
    else opensWhenBegun = await act("POST", "update");
  };
  find("#undo").onclick = async () => {
    const { model, learnt } = update.last;
    const text = `Go back to the model before this update? It forgets ${counted(learnt, "false alarm")}.`;
    if (!(await askOperator(text, "Undo"))) return;
    Object.assign(find("#undo"), { textContent: "Please wait…", disabled: true });
    await act("POST", `undo/${model}`);
    Object.assign(find("#undo"), { textContent: "Undo update", disabled: false });
  };
}

export function showUpdate(state) {
  update = state.update;
  const { attempt, obstacle, last, false_alarms } = update;
  find("#model").textContent = `${state.detector} · ${state.model}`;
  find("#model-note").textContent = noteOn(update);
  find("#obstacle").hidden = !obstacle;
  find("#obstacle p").textContent = obstacle;
  find("#undo").hidden = !last;
  Object.assign(find("#update"), {
    hidden: Boolean(obstacle),
    disabled: !attempt && !false_alarms,
    textContent: attempt
      ? "Show the update"
      : `Learn ${false_alarms ? counted(false_alarms, "false alarm") : "false alarms"}`,
  });

  if (!attempt) {
    find("#preview").close();
    return;
  }
  if (drawn !== attempt.id + attempt.state) drawAttempt(attempt);
  drawn = attempt.id + attempt.state;
  find("#preview h2").textContent = titleOf(attempt);
  if (opensWhenBegun) find("#preview").showModal();
  opensWhenBegun = false;
}

function titleOf({ state, age }) {
  return state === "working" ? `${TITLES.working}: ${age} so far` : TITLES[state];
}

function noteOn({ obstacle, attempt, last, false_alarms }) {
  if (obstacle) return "This detector cannot be updated here. Marks are still recorded.";
  if (attempt) return attempt.state === "ready" ? "An update waits to be accepted." : `${titleOf(attempt)}.`;
  if (last) return `Updated ${timeOf(last.time, "short")} with ${counted(last.learnt, "false alarm")}.`;
  return false_alarms ? "Nothing changes until you accept it." : "Mark false alarms below, to teach it.";
}

function drawAttempt(attempt) {
  const { id, state } = attempt;
  find("#preview").dataset.step = state;
  find("#preview .body").replaceChildren(...bodyOf(attempt));
  const next = { ready: `update/${id}/accept`, suspect: `update/${id}/confirm`, outdated: "update" }[state];
  offer(find("#go-on"), NEXT_STEPS[state], next);
  offer(find("#discard"), state === "loading" ? "" : "Discard", `update/${id}/discard`);
}

/** A button that has done its step stays off until the next state is drawn, so a double touch takes one step. */
function offer(button, title, path) {
  Object.assign(button, { textContent: title, hidden: !title, disabled: false });
  button.onclick = async () => {
    Object.assign(button, { textContent: "Please wait…", disabled: true });
    if (!(await act("POST", path))) Object.assign(button, { textContent: title, disabled: false });
  };
}

function bodyOf({ state, refusal, suspects, changes, figures, lost }) {
  if (state === "working") return [wrap("p", "The line goes on meanwhile. Nothing changes until you accept it.")];
  if (state === "loading") return [wrap("p", "The present model judges until then.")];
  if (state === "refused") return [wrap("p", withoutErrorNames(refusal))];
  if (state === "outdated") return [wrap("p", "What was prepared no longer agrees with them.")];
  if (state === "suspect") {
    const advice =
      "If one of them is bad, parts like it would pass from now on. Look closely, and mend any wrong mark.";
    return [wrap("p", advice), cardList(suspects.map((reject) => markableCard(reject, reject.reason)))];
  }
  const marked = (mark) => changes.filter((change) => change.mark === mark);
  const newlyPassing = (some) => some.filter(({ before, after }) => before !== "good" && after === "good");
  const groups = [
    ["These are really bad, and would pass", newlyPassing(marked("right")), "danger"],
    ["These have no mark, and would pass too", newlyPassing(marked(null)), "doubt"],
    ["These would be learnt as good", marked("false_alarm"), ""],
  ];
  const rows = [
    rowOf("False alarms that are rejected", marked("false_alarm")),
    rowOf("Really bad parts that are rejected", marked("right")),
    rowOf("Unmarked parts that are rejected", marked(null)),
    ...figures,
  ];
  const [dangers, ...others] = groups.map(sectionOf);
  const alert = wrap("h3", `⚠ Danger: ${counted(lost, "known bad part")} would no longer be caught`);
  return [
    Object.assign(alert, { className: "danger", hidden: !lost }),
    ...dangers,
    tableOf(rows.filter(Boolean)),
    ...others.flat(),
  ];
}

function rowOf(title, changes) {
  const rejected = (when) => String(changes.filter((change) => change[when] !== "good").length);
  return changes.length && [`${title}, of ${changes.length}`, rejected("before"), rejected("after")];
}

function tableOf(rows) {
  const head = wrap("tr", ...["", "Now", "After"].map((title) => wrap("th", title)));
  return wrap("table", head, ...rows.map((cells) => wrap("tr", ...cells.map((cell) => wrap("td", cell)))));
}

function sectionOf([title, changes, className]) {
  if (!changes.length) return [];
  const cards = changes.map((change) => plainCard(change, `Now ${change.before}, then ${change.after}`));
  return [Object.assign(wrap("h3", title), { className }), cardList(cards)];
}

function cardList(cards) {
  return Object.assign(wrap("ul", ...cards), { className: "cards" });
}
