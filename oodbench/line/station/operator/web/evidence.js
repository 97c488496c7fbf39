// What a verdict rests on: the part's picture, the most similar good part, and the score against the threshold.

import { copyOf, find } from "./dom.js";
import { significant } from "./text.js";

const LIMIT_AT = 0.6; // of the gauge's length, as in page.css

export function scoreText({ score, threshold }) {
  if (score === null || threshold === null) return "";
  if (score === threshold) return `Score ${significant(score)} equals the threshold`;
  let digits = 4;
  while (significant(score, digits) === significant(threshold, digits)) digits += 1;
  const side = score > threshold ? "above" : "below";
  return `Score ${significant(score, digits)} is ${side} the threshold ${significant(threshold, digits)}`;
}

/** Returns a part's serial number or file name, with what else is known of it. */
export function nameOf(verdict) {
  const name = /^([A-Za-z]:|\\)?[\\/]/.test(verdict.id) ? verdict.id.split(/[\\/]/).slice(-2).join("/") : verdict.id;
  const resemblance = verdict.resembles && `like ${verdict.resembles}`;
  return [name, verdict.variant, verdict.feature, resemblance].filter(Boolean).join(" · ");
}

/** Returns new elements, so that an earlier part's picture never stands beside this one's score. */
export function evidenceOf(verdict, pictures) {
  const evidence = copyOf("#evidence-template");
  for (const [kind, url] of Object.entries(pictures)) {
    find(`.${kind}`, evidence).hidden = false;
    Object.assign(find(`.${kind} img`, evidence), { src: url, decoding: "sync" });
  }
  const gauge = find(".gauge", evidence);
  gauge.hidden = verdict.verdict === "error" || !scoreText(verdict);
  if (!gauge.hidden) {
    const excess = (verdict.score - verdict.threshold) / (Math.abs(verdict.threshold) || 1);
    gauge.dataset.state = verdict.verdict;
    find("p", gauge).textContent = scoreText(verdict);
    find(".fill", gauge).style.width = `${100 * Math.min(1, Math.max(0.01, LIMIT_AT * (1 + excess)))}%`;
  }
  return evidence;
}
