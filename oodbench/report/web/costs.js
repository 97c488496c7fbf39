// The threshold at which the mistakes cost least, given the share of defects and the cost of each kind.

import { byId } from "report/dom";
import { percent, significant } from "report/text";

const INPUTS = ["defect-share", "miss-cost", "alarm-cost"];

/** Returns the function that gives the expected cost of 1,000 samples at a cut. */
function costFunction(tally) {
  const [percentage, missCost, alarmCost] = INPUTS.map((id) => byId(id).valueAsNumber);
  const share = percentage / 100;
  return (cut) => 1000 * (share * missCost * tally.missRate(cut) + (1 - share) * alarmCost * tally.falseAlarmRate(cut));
}

function obstacle(tally) {
  if (!INPUTS.every((id) => byId(id).validity.valid)) return "Give a share from 0 to 100, and costs of 0 or more.";
  if (!tally.good.size || !tally.bad.size)
    return "A cost needs samples of both labels, and the filters leave only one.";
  return "";
}

export function startCosts(state) {
  let cheapest = 0;
  const show = () => {
    const { tally, scale } = state;
    const problem = obstacle(tally);
    byId("use-cheapest").disabled = Boolean(problem);
    if (problem) {
      byId("cheapest").textContent = problem;
      byId("present-cost").textContent = "";
      return;
    }
    const cost = costFunction(tally);
    cheapest = 0;
    for (let cut = 1; cut < tally.cuts; cut++) {
      if (cost(cut) < cost(cheapest)) cheapest = cut;
    }
    byId("cheapest").textContent =
      `The cheapest threshold is ${significant(scale.thresholds[cheapest])}, with ` +
      `${percent(tally.falseAlarmRate(cheapest))}% false alarms and ${percent(tally.missRate(cheapest))}% misses. ` +
      `It costs ${significant(cost(cheapest), 4)} per 1,000 samples.`;
    byId("present-cost").textContent = `The present one costs ${significant(cost(state.cut), 4)}.`;
  };
  for (const id of INPUTS) byId(id).addEventListener("input", show);
  byId("use-cheapest").addEventListener("click", () => state.moveThreshold(cheapest));
  state.onThreshold(show);
}
