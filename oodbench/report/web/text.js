// Numbers as a reader sees them, by the rules of report/content/text.py.

export function percent(share) {
  return (100 * share).toFixed(2);
}

/** Rounds outwards, so that an interval never looks narrower than it is. */
export function interval([low, high]) {
  const down = Math.floor(10000 * low + 1e-6) / 100;
  const up = Math.ceil(10000 * high - 1e-6) / 100;
  return `${down.toFixed(2)}–${up.toFixed(2)}%`;
}

export function count(number) {
  return number.toLocaleString("en-US");
}

export function significant(number, digits = 5) {
  return String(Number(number.toPrecision(digits)));
}
