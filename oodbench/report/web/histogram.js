// The histogram of the selected samples' scores, with the threshold as a slider over it.

import { chart, legend, placeOnAxis, scoreRange, themeColour, xAxis, yAxis } from "report/charts";
import { byId, element } from "report/dom";
import { count, significant } from "report/text";

const SIDEWAYS = 10; // pixels that a finger must move sideways before it drags the line

/** Returns the share of a side in each bin, and the last once more to end its step. The end bins hold the tails. */
function shares(side, edges) {
  const upTo = [0, ...edges.slice(1, -1).map((cut) => side.accepted[cut]), side.size];
  const bins = upTo.slice(1).map((total, bin) => (total - upTo[bin]) / (side.size || 1));
  return [...bins, bins.at(-1)];
}

function nearestCut(thresholds, score) {
  const above = thresholds.findIndex((threshold) => threshold >= score);
  if (above <= 0) return above < 0 ? thresholds.length - 1 : 0;
  return thresholds[above] - score < score - thresholds[above - 1] ? above : above - 1;
}

/** Returns the next threshold in a direction at which some verdict differs, so that each key press shows. */
function nextChange(tally, cut, direction) {
  const accepted = (position) => tally.good.accepted[position] + tally.bad.accepted[position];
  let next = cut + direction;
  while (next > 0 && next < tally.cuts - 1 && accepted(next) === accepted(cut)) next += direction;
  return next;
}

function cutForKey({ tally, cut, scale }, key) {
  const last = tally.cuts - 1;
  return {
    ArrowLeft: nextChange(tally, cut, -1),
    ArrowDown: nextChange(tally, cut, -1),
    ArrowRight: nextChange(tally, cut, 1),
    ArrowUp: nextChange(tally, cut, 1),
    PageDown: scale.edges.findLast((edge) => edge < cut) ?? 0,
    PageUp: scale.edges.find((edge) => edge > cut) ?? last,
    Home: 0,
    End: last,
  }[key];
}

/** Calls `listener` while the main button drags. A finger may be scrolling the page, so it must first move sideways. */
function onDrag(area, listener) {
  let start;
  let isDragging = false;
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || event.ctrlKey) return; // on a Mac, Ctrl makes it a right click
    event.preventDefault();
    area.setPointerCapture(event.pointerId);
    start = event;
    isDragging = event.pointerType === "mouse";
    if (isDragging) listener(event);
  });
  area.addEventListener("pointermove", (event) => {
    if (!area.hasPointerCapture(event.pointerId)) return;
    isDragging ||= Math.abs(event.clientX - start.clientX) > SIDEWAYS + Math.abs(event.clientY - start.clientY);
    if (isDragging) listener(event);
  });
}

function addSlider(state, area) {
  const slider = element("div", { id: "slider", role: "slider", tabIndex: 0, ariaLabel: "Threshold", ariaValueMin: 0 });
  const flagged = element("div", { className: "flagged" }, "flagged");
  area.append(flagged, slider);
  onDrag(area, (event) => {
    slider.focus({ preventScroll: true });
    const [low, high] = scoreRange(state.scale);
    const { left, width } = area.getBoundingClientRect();
    state.moveThreshold(nearestCut(state.scale.thresholds, low + ((event.clientX - left) / width) * (high - low)));
  });
  slider.addEventListener("keydown", (event) => {
    const cut = cutForKey(state, event.key);
    if (cut === undefined) return;
    event.preventDefault();
    state.moveThreshold(cut);
  });
  state.onThreshold(() => {
    const { cut, scale, tally } = state;
    const threshold = scale.thresholds[cut];
    slider.style.left = `${100 * placeOnAxis(threshold, scale)}%`;
    flagged.style.left = slider.style.left;
    slider.ariaValueMax = tally.cuts - 1;
    slider.ariaValueNow = cut;
    const mistakes = `${count(tally.falseAlarms(cut))} false alarms, ${count(tally.misses(cut))} misses`;
    slider.ariaValueText = `${threshold}: ${mistakes}`;
  });
}

export function startHistogram(state) {
  const container = byId("histogram");
  const steps = { paths: uPlot.paths.stepped({ align: 1 }), points: { show: false } };
  const options = {
    scales: { x: { time: false }, y: { range: (_, __, highest) => [0, 1.1 * highest || 1] } },
    axes: [xAxis("score (the end bins hold the tails)"), yAxis("share", (share) => `${significant(100 * share, 3)}%`)],
    series: [
      {},
      { ...steps, stroke: () => state.detector.colour, fill: () => `${state.detector.colour}aa` },
      { ...steps, stroke: () => themeColour("text"), fill: () => `${themeColour("text")}18`, width: 1.5 },
    ],
  };
  const plot = chart(container, "Histogram of the scores", 300, options, [[], [], []]);
  addSlider(state, plot.over);
  state.onSamples(() => {
    const { scale, tally, run, detector } = state;
    const edges = scale.edges.map((cut) => scale.thresholds[cut]);
    plot.setData([edges, shares(tally.bad, scale.edges), shares(tally.good, scale.edges)]);
    container.querySelector(".legend")?.remove();
    container.append(
      legend([
        { title: `${run.sides[0]} (${count(tally.good.size)})`, colour: "var(--text)", shape: "hollow" },
        { title: `${run.sides[1]} (${count(tally.bad.size)})`, colour: detector.colour },
      ]),
    );
  });
}
