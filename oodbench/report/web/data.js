// Reads the data that report/page/explorer.py and report/page/assembly.py put into the page.

import { byId } from "report/dom";

function embedded(name) {
  const tag = byId(`data-${name}`);
  return tag ? JSON.parse(tag.textContent) : null;
}

function decode(base64) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(base64); // faster, but only in browsers from 2025
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

function inflate(base64) {
  return new Response(
    new Blob([decode(base64)]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
}

/**
 * Returns the run. A sample is a position in `names`, `isBad`, `groups`, `votes` and each detector's `levels`.
 * Its score is above the threshold at position k of a scale exactly if its level is above k.
 */
export async function readRun() {
  const [facts, levels] = await Promise.all([inflate(embedded("facts")), inflate(embedded("levels"))]);
  const run = JSON.parse(new TextDecoder().decode(facts));
  const all = run.levelBytes === 1 ? new Uint8Array(levels) : new Uint16Array(levels);
  run.detectors.forEach((detector, index) => {
    detector.index = index;
    detector.levels = all.subarray(index * run.names.length, (index + 1) * run.names.length);
  });
  run.pictures = embedded("pictures") ?? {};
  run.hasImages = Object.values(run.pictures).some((picture) => picture.image);
  return run;
}

/** Returns what a column, such as `set`, says about a sample. */
export function columnValue(column, sample) {
  return column.values[column.codes[sample]];
}
