// Messages, numbers and times as the operator reads them.

/** Returns a message without the names of Python's exceptions and error numbers, which the log keeps. */
export function withoutErrorNames(text) {
  return text.replace(/\b[A-Z]\w*(Error|Exception): (\[Errno \d+\] )?/g, "");
}

export function significant(value, digits = 4) {
  return String(Number(value.toPrecision(digits)));
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** Returns a time in the browser's zone, with its date unless that is today. */
export function timeOf(text, timeStyle = "medium") {
  const moment = new Date(text);
  const isToday = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle });
}
