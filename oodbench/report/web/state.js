// What the reader has chosen: a detector, a fold, filters and thresholds. Every part of the page follows it.

import { keepsAny, select, Tally } from "report/tally";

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

  /** Sets one column's filter. If only another fold has such samples, as with a category, that fold is shown. */
  filter(columnIndex, choice) {
    const hasSamples = (view) => keepsAny(this.run.columns[columnIndex], choice, view);
    const viewIndex = hasSamples(this.view) ? this.viewIndex : this.run.views.findIndex(hasSamples);
    this.choose({ viewIndex: Math.max(viewIndex, 0), filters: this.filters.with(columnIndex, choice) });
  }

  /** Returns the filters that are not at their start, such as "Defect: crack". */
  get activeFilters() {
    const chosen = this.run.columns.map((column, index) => [column, this.filters[index]]);
    return chosen
      .filter(([, choice]) => choice)
      .map(([column, choice]) => `${column.title}: ${column.choices[choice].title}`);
  }

  /** Changes `detector`, `viewIndex` or `filters`. A filter for which the fold has no samples goes back to its start. */
  choose(changes) {
    Object.assign(this, changes);
    this.filters = this.filters.map((choice, index) =>
      keepsAny(this.run.columns[index], choice, this.view) ? choice : 0,
    );
    this.#select();
    for (const listener of [...this.#listeners.samples, ...this.#listeners.threshold]) listener();
  }

  #select() {
    const choices = this.run.columns.map((column, index) => column.choices[this.filters[index]]);
    this.selection = select(this.run, this.view, choices);
    this.tally = new Tally(this.selection, this.detector, this.scale);
    /** The same counts with every filter at its start. */
    this.unfilteredTally = this.tally;
    if (this.activeFilters.length) {
      const firstChoices = this.run.columns.map((column) => column.choices[0]);
      this.unfilteredTally = new Tally(select(this.run, this.view, firstChoices), this.detector, this.scale);
    }
  }
}
