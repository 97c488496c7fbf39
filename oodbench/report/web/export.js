// The `oodbench export` commands nearest to the present threshold, each with what its card will say.
// report/page/export_offers.py works out those figures.

import { byId, element } from "report/dom";
import { count, percent, significant } from "report/text";

const OPTIONS = { false_alarm: "--false-alarm", recall: "--recall" };

/** Returns the offer of a rule whose threshold lies nearest to this one. In a tie, that is the earlier offer. */
function nearest(offers, rule, threshold) {
  const distance = (offer) => Math.abs(offer.position - threshold);
  const ofRule = offers.filter((offer) => offer.rule === rule);
  return ofRule.reduce((best, offer) => (distance(offer) < distance(best) ? offer : best), ofRule[0]);
}

/** Quotes a word for a POSIX shell, as Python's shlex.quote does. */
function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

function command({ run, view, detector }, offer) {
  const options = offer ? [OPTIONS[offer.rule], String(offer.target)] : [];
  options.push("--out", "model.ood");
  if (run.views.length > 1) options.push(`--fold=${view.name}`);
  for (const { up, path } of run.pluginFiles) options.push("--plugin", "../".repeat(up ?? 0) + path);
  const looksLikeAnOption = detector.name.startsWith("-");
  const words = looksLikeAnOption ? [...options, "--", ".", detector.name] : [".", detector.name, ...options];
  return ["oodbench", "export", ...words].map(shellWord).join(" ");
}

function counted(rate, word) {
  return `${percent(rate.value)}% (${count(rate.events)} of ${count(rate.samples)} ${word} samples)`;
}

function expected(rate, word) {
  return `${percent(rate.value)}% expected, from ${count(rate.parts)} held-out ${word}`;
}

/** Says what the card of an offer will. */
function outcome({ run, view }, offer) {
  const [good, bad] = run.sides;
  const units = (word) => `${word} ${good === "good" ? "parts" : "samples"}`;
  const isRecall = offer.rule === "recall";
  const alarms = isRecall ? counted(offer.falseAlarm, `held-out ${good}`) : expected(offer.falseAlarm, units(good));
  const tested = offer.testedFalseAlarm ? `; on the test set, ${counted(offer.testedFalseAlarm, good)}` : "";
  let misses = "unknown, since no real bad sample is new to that fit";
  if (offer.miss) misses = isRecall ? expected(offer.miss, units(bad)) : counted(offer.miss, bad);
  const value = `${significant(offer.threshold)}${view.folds > 1 ? " on its own scale" : ""}`;
  const threshold = run.hasVariants ? "a threshold for each variant" : `the threshold ${value}`;
  return `${threshold}. False alarms: ${alarms}${tested}. Misses: ${misses}.`;
}

/** The counts at the line are the test samples'. What a bundle will promise stands right below them. */
function aboutTheBundle(state) {
  const offer = nearest(state.scale.offers, "false_alarm", state.scale.thresholds[state.cut]);
  if (!offer) return [];
  const title = element("strong", {}, `Exported with --false-alarm ${offer.target},`);
  const { folds } = state.view;
  const why = ` Go by these rates: the bundle is a fit of its own, and the counts above are from the ${folds} folds' fits.`;
  return [title, ` it gets ${outcome(state, offer)}`, folds > 1 ? why : ""];
}

function introduction({ run, view, scale }) {
  const place = run.merged ? "the original run, with the row's name there" : "the run";
  const sentences = [`Run a command in the directory of ${place}.`];
  if (run.pluginFiles.some(({ up }) => up === null)) sentences.push("Put the folder before each plugin's file.");
  if (!scale.offers.length) {
    sentences.push("Export has to fit this row again, so only its card can give the threshold and the rates.");
    return sentences.join(" ");
  }
  sentences.push("Each has the rate nearest to the line under Threshold, of those that the held-out samples support.");
  if (view.folds > 1) {
    sentences.push(
      "The bundle holds one more fit, so its threshold is on that fit's own scale, and its rates are from",
    );
    sentences.push("the parts that are new to that fit.");
  }
  return sentences.join(" ");
}

export function startExport(state) {
  const boxes = { false_alarm: byId("export-false-alarm"), recall: byId("export-recall") };
  state.onThreshold(() => {
    byId("as-exported").replaceChildren(...aboutTheBundle(state));
    const { scale, cut } = state;
    byId("commands").hidden = Boolean(scale.obstacle);
    byId("about-export").textContent = scale.obstacle || introduction(state);
    for (const [rule, box] of Object.entries(boxes)) {
      const offer = nearest(scale.offers, rule, scale.thresholds[cut]);
      box.hidden = Boolean(scale.obstacle) || (!offer && rule === "recall");
      box.textContent = box.hidden ? "" : command(state, offer);
      byId(`${box.id}-gives`).textContent = offer ? `This gives ${outcome(state, offer)}` : "";
    }
  });
}
