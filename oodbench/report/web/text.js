// Numbers as a reader sees them, by the rules of report/content/text.py; and text for shells and spreadsheets.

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

/** Quotes a word for a POSIX shell, as Python's shlex.quote does. */
export function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

/** Returns a line of CSV in which no spreadsheet finds a formula, by the rule of `as_text` in files/csv_cells.py. */
export function csvLine(cells) {
  const disarmed = cells.map(String).map((cell) => (/^[=+\-@\t\r']/.test(cell) ? `'${cell}` : cell));
  return `${disarmed.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",")}\r\n`;
}
