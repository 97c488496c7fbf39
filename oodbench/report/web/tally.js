// Counts one detector's mistakes at every threshold at once, so that dragging only looks them up.

/** The good or the bad samples of a selection, in the order of one detector's scores. */
class Side {
  constructor({ samples, parts }, levels, thresholdCount) {
    this.size = samples.length;
    this.parts = parts;
    /** How many samples score at most each threshold. */
    this.accepted = new Uint32Array(thresholdCount);
    for (const sample of samples) this.accepted[levels[sample]]++;
    for (let level = 1; level < thresholdCount; level++) this.accepted[level] += this.accepted[level - 1];
    this.ascending = new Uint32Array(samples.length);
    const next = Uint32Array.of(0, ...this.accepted);
    for (const sample of samples) this.ascending[next[levels[sample]]++] = sample;
  }
}

/** A `cut` is the position of a threshold in the detector's scale. */
export class Tally {
  constructor(selection, detector, scale) {
    this.cuts = scale.thresholds.length;
    this.good = new Side(selection.good, detector.levels, this.cuts);
    this.bad = new Side(selection.bad, detector.levels, this.cuts);
  }

  falseAlarms(cut) {
    return this.good.size - this.good.accepted[cut];
  }

  misses(cut) {
    return this.bad.accepted[cut];
  }

  falseAlarmRate(cut) {
    return this.falseAlarms(cut) / this.good.size;
  }

  missRate(cut) {
    return this.misses(cut) / this.bad.size;
  }
}

/** Tells whether a view has any sample with a value that a column's choice names. */
export function keepsAny(column, choice, view) {
  const { good, bad } = column.choices[choice];
  const named = good ?? bad;
  return !named || column.codes.slice(view.start, view.stop).some((code) => named.includes(code));
}

/** Returns the good and the bad samples of a view that these choices keep. `choices` has one for each column. */
export function select(run, view, choices) {
  const side = (name, isBad) => {
    let samples = [];
    for (let sample = view.start; sample < view.stop; sample++) {
      if (run.isBad[sample] === isBad) samples.push(sample);
    }
    run.columns.forEach(({ codes }, index) => {
      const kept = choices[index]?.[name];
      if (kept) samples = samples.filter((sample) => kept.includes(codes[sample]));
    });
    return { samples, parts: new Set(samples.map((sample) => run.groups[sample])).size };
  };
  return { good: side("good", 0), bad: side("bad", 1) };
}
