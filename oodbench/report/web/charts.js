// What the charts share: uPlot, fitted to its container and to the light or dark theme.

import { element } from "report/dom";
import { significant } from "report/text";

/** Returns a colour of page.css, such as "text", in the present theme. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

export function axis(label, format = (tick) => significant(tick, 4)) {
  const lines = { stroke: () => themeColour("line"), width: 1 };
  return {
    label,
    labelFont: "13px system-ui, sans-serif",
    stroke: () => themeColour("muted"),
    grid: lines,
    ticks: lines,
    values: (_, ticks) => ticks.map(format),
  };
}

/** Returns a legend. An entry has a `title`, a CSS `colour`, and perhaps the class of its `shape`. */
export function legend(entries) {
  const items = entries.map(({ title, colour, shape = "" }) => {
    const swatch = element("i", { className: `swatch ${shape}` });
    swatch.style.color = colour;
    return element("span", {}, swatch, title);
  });
  return element("div", { className: "legend" }, ...items);
}

/** Returns a chart that fills the width of `container`. */
export function chart(container, description, height, options, data) {
  const size = () => ({ width: Math.max(container.clientWidth, 200), height });
  const fixed = { legend: { show: false }, cursor: { show: false }, select: { show: false } };
  const plot = new uPlot({ ...size(), ...fixed, ...options }, data, container);
  Object.assign(plot.ctx.canvas, { role: "img", ariaLabel: description });
  new ResizeObserver(() => requestAnimationFrame(() => plot.setSize(size()))).observe(container);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(true, true));
  return plot;
}

/** Returns the lowest and highest score on a scale's axis. */
export function scoreRange({ thresholds, edges }) {
  return [thresholds[edges[0]], thresholds[edges.at(-1)]];
}

/** Returns a score's place on a scale's axis from 0 to 1. Scores beyond the axis are at its end. */
export function placeOnAxis(score, scale) {
  const [low, high] = scoreRange(scale);
  return Math.max(0, Math.min((score - low) / (high - low), 1));
}
