// What the reader has chosen: a detector, a fold, filters and thresholds. Every part of the page follows it.

import { select, Tally } from "report/tally";

export class State {
  #cuts = new Map();
  #listeners = { samples: [], threshold: [] };

  constructor(run) {
    this.run = run;
    this.detector = run.detectors[run.best];
    this.viewIndex = 0;
    this.filters = run.columns.map(() => 0);
    this.#select();
  }

  /** Calls `listener` now, and whenever the detector or the selected samples change. */
  onSamples(listener) {
    this.#listeners.samples.push(listener);
    listener();
  }

  /** Calls `listener` now, and whenever anything changes, the threshold included. */
  onThreshold(listener) {
    this.#listeners.threshold.push(listener);
    listener();
  }

  get view() {
    return this.run.views[this.viewIndex];
  }

  get scale() {
    return this.scaleOf(this.detector);
  }

  get cut() {
    return this.cutOf(this.detector);
  }

  scaleOf(detector) {
    return detector.scales[this.viewIndex];
  }

  /** Each detector keeps its own threshold in each view. */
  cutOf(detector) {
    const scale = this.scaleOf(detector);
    return this.#cuts.get(scale) ?? scale.start;
  }

  moveThreshold(cut) {
    this.#cuts.set(this.scale, Math.max(0, Math.min(cut, this.scale.thresholds.length - 1)));
    for (const listener of this.#listeners.threshold) listener();
  }

  /** Changes `detector`, `viewIndex` or `filters`. */
  choose(changes) {
    Object.assign(this, changes);
    this.#select();
    for (const listener of [...this.#listeners.samples, ...this.#listeners.threshold]) listener();
  }

  #select() {
    const choices = this.run.columns.map((column, index) => column.choices[this.filters[index]]);
    this.selection = select(this.run, this.view, choices);
    this.tally = new Tally(this.selection, this.detector, this.scale);
  }
}
