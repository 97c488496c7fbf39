// Two detectors: their paired difference on each set and defect, their scores, and the samples on which they disagree.

import { CardList, card, scoreText } from "report/cards";
import { byId, element, fillSelect } from "report/dom";
import { startScatter } from "report/scatter";
import { percent, significant } from "report/text";

const PAUSE = 150; // milliseconds without a change, after which the comparison follows a dragged threshold

/** Returns the difference, its interval and p, with null for what is unknown. The page holds each pair once, in one order. */
function difference(pairs, first, second) {
  if (first === second) return [0, 0, 0, 1];
  if (first < second) return pairs[`${first},${second}`];
  const [value, low, high, p] = pairs[`${second},${first}`];
  return [...[value, high, low].map((number) => number && -number), p];
}

function showDifferences(run, [first, second]) {
  const { inPercent, sets } = run.comparison;
  const known = (format) => (number) => (number === null ? "–" : format(number));
  const plain = known((number) => (inPercent ? percent(number) : significant(number, 4)));
  const signed = known((number) => (number < 0 ? "" : "+") + plain(number));
  const chance = known((p) => (p < 0.001 ? "< 0.001" : significant(p, 3)));
  const rows = sets.map(({ title, values, pairs }) => {
    const [value, low, high, p] = difference(pairs, first.index, second.index);
    const range = low === null ? "–" : `${signed(low)} to ${signed(high)}`;
    const numbers = [plain(values[first.index]), plain(values[second.index]), signed(value), range, chance(p)];
    const cells = numbers.map((text) => element("td", { className: "number" }, text));
    return element("tr", {}, element("td", { className: "subject" }, title), ...cells);
  });
  byId("differences").tBodies[0].replaceChildren(...rows);
}

/** Returns the samples that one detector gets wrong and the other right, the widest disagreement first. */
function onlyWrongIn(state, wrong, right) {
  const { good, bad } = state.selection;
  const [wrongCut, rightCut] = [state.cutOf(wrong), state.cutOf(right)];
  const found = [
    ...good.samples.filter((sample) => wrong.levels[sample] > wrongCut && right.levels[sample] <= rightCut),
    ...bad.samples.filter((sample) => wrong.levels[sample] <= wrongCut && right.levels[sample] > rightCut),
  ];
  const gap = (sample) => Math.abs(wrong.levels[sample] - wrongCut) + Math.abs(right.levels[sample] - rightCut);
  const hasPicture = (sample) => Number(sample in state.run.pictures);
  return found.sort((one, other) => hasPicture(other) - hasPicture(one) || gap(other) - gap(one));
}

export function startCompare(state) {
  const { run } = state;
  if (run.detectors.length < 2) {
    byId("compare-title").remove();
    byId("compare").remove();
    return;
  }
  const { metric, inPercent, test } = run.comparison;
  byId("compared-metric").textContent = `${metric} ${inPercent ? "in percent on" : "on"}`;
  byId("compared-test").textContent = test;
  const names = run.detectors.map((detector) => detector.name);
  const selects = [byId("first"), byId("second")];
  fillSelect(selects[0], names, run.best);
  fillSelect(selects[1], names, (run.best + 1) % names.length);
  const pair = () => selects.map((select) => run.detectors[select.value]);
  const drawScatter = startScatter(state, pair);
  const lists = ["only-first", "only-second"].map((id, which) => {
    const scores = (sample) => pair().map((one, index) => `${"AB"[index]} ${scoreText(state, one, sample)}`);
    return new CardList(byId(id), (sample) => card(run, sample, pair()[which], ...scores(sample)));
  });
  const show = () => {
    const both = pair();
    showDifferences(run, both);
    drawScatter();
    lists.forEach((list, which) => {
      list.reset();
      list.show(`Only ${both[which].name} is wrong`, onlyWrongIn(state, both[which], both[1 - which]));
    });
  };
  let timer;
  state.onThreshold(() => {
    clearTimeout(timer);
    timer = setTimeout(show, PAUSE);
  });
  clearTimeout(timer); // the first drawing does not wait
  show();
  for (const select of selects) select.addEventListener("change", show);
}
