// The shift's counts, and the trend of the latest scores.

import { find } from "./dom.js";
import { counted } from "./text.js";

const MARGIN = 8; // pixels around the trend
const LEAST_PLACES = 30; // so that the first few scores are not spread over the whole width

export function showCounts({ since, counts }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const start = new Date(since).toLocaleTimeString([], { timeStyle: "short" });
  find("#shift").textContent = `${counted(total, "part")} since ${start}`;
  for (const [verdict, count] of Object.entries(counts)) {
    find(`#counts [data-state="${verdict}"] dd`).textContent = count.toLocaleString("en");
  }
  find('#counts [data-state="review"]').hidden = !counts.review;
}

/** Draws a dot for each good part and a triangle for each reject, against the threshold of each. */
export function showTrend(trend) {
  const chart = find("#trend");
  find("#trend-title").textContent = trend.length
    ? `${counted(trend.length, "score")} and the threshold`
    : "No scores yet";
  chart.replaceChildren();
  if (!trend.length) return;
  const { width, height } = chart.getBoundingClientRect();
  const values = trend.flatMap((point) => point.slice(0, 2));
  const lowest = Math.min(...values);
  const range = Math.max(...values) - lowest || 1;
  const step = (width - 2 * MARGIN) / Math.max(trend.length, LEAST_PLACES);
  const x = (place) => MARGIN + step * (place + 0.5);
  const y = (value) => height - MARGIN - ((height - 2 * MARGIN) * (value - lowest)) / range;

  const paths = { limit: "", passed: "", rejected: "" };
  trend.forEach(([score, threshold, verdict], place) => {
    paths.limit += `M${x(place - 0.5)} ${y(threshold)}h${step}`;
    if (verdict === "good") paths.passed += `M${x(place)} ${y(score)}h0`;
    else paths.rejected += `M${x(place)} ${y(score) - 5}l5 9h-10z`;
  });
  for (const [name, steps] of Object.entries(paths)) {
    const path = chart.appendChild(document.createElementNS(chart.namespaceURI, "path"));
    path.setAttribute("class", name);
    path.setAttribute("d", steps);
  }
}
