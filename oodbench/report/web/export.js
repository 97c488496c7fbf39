// The `oodbench export` commands that aim at the rates of the present threshold.

import { byId } from "report/dom";
import { select, Tally } from "report/tally";
import { count, shellWord, significant } from "report/text";

/** Export takes neither 0 nor 1, so those become the nearest rate that this many samples can tell from them. */
function aim(mistakes, samples) {
  const least = 1 / (samples + 1);
  return Number(significant(Math.max(least, Math.min(mistakes / samples, 1 - least)), 6));
}

/** How many held-out samples a rate needs: `least_samples` of stats/thresholds.py. */
function needed(rate) {
  return count(Math.ceil(Number((1 / rate).toFixed(9))) - 1);
}

function command({ run, view, detector }, option, rate) {
  const options = [option, significant(rate, 10), "--out", "model.ood"];
  if (run.views.length > 1) options.push(`--fold=${view.name}`);
  const looksLikeAnOption = detector.name.startsWith("-");
  const words = looksLikeAnOption ? [...options, "--", ".", detector.name] : [".", detector.name, ...options];
  return ["oodbench", "export", ...words].map(shellWord).join(" ");
}

export function startExport(state) {
  const { run } = state;
  let unfiltered;
  state.onSamples(() => {
    const atTheStart = run.columns.map((column) => column.choices[0]);
    unfiltered = new Tally(select(run, state.view, atTheStart), state.detector, state.scale);
  });
  state.onThreshold(() => {
    byId("commands").hidden = state.detector.external;
    if (state.detector.external) {
      byId("about-export").textContent = "These scores come from another tool, so there is nothing to export.";
      return;
    }
    const falseAlarm = aim(unfiltered.falseAlarms(state.cut), unfiltered.good.size);
    const miss = aim(unfiltered.misses(state.cut), unfiltered.bad.size);
    byId("export-false-alarm").textContent = command(state, "--false-alarm", falseAlarm);
    byId("export-recall").textContent = command(state, "--recall", 1 - miss);
    byId("export-recall").hidden = !state.view.holdsBad;
    const place = run.merged ? "the original run, with the row's name there" : "the run";
    const recall = state.view.holdsBad
      ? `, and ${needed(miss)} ${run.sides[1]} for --recall`
      : `. This run holds out no ${run.sides[1]} samples, so --recall cannot be used`;
    byId("about-export").textContent =
      `To aim at the present threshold's rate on the unfiltered samples, run this in the directory of ${place}. ` +
      `Held-out samples needed: ${needed(falseAlarm)} ${run.sides[0]} for --false-alarm${recall}.`;
  });
}
