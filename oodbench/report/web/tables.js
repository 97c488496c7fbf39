// Sorts, filters and opens the rows of tables. A row is a tbody, so that its details move with it.
// Each group of equal access is a table of its own, so no order mixes the groups.

import { byId, element, follow } from "report/dom";

/** Returns a cell's number as it is shown, or NaN if it has none. An interval holds its value as a fraction. */
function numberIn(cell) {
  const interval = cell.querySelector(".interval");
  return interval ? 100 * interval.dataset.value : Number.parseFloat(cell.textContent);
}

function sortRows(table, column, direction) {
  const titles = [...table.tHead.rows[0].cells];
  const isNumber = titles[column].classList.contains("number");
  const compare = (one, other) => {
    if (!isNumber) return direction * one.textContent.localeCompare(other.textContent, "en", { numeric: true });
    const [first, second] = [numberIn(one), numberIn(other)];
    return Number.isNaN(first) - Number.isNaN(second) || direction * (first - second) || 0;
  };
  table.append(
    ...[...table.tBodies].sort((one, other) => compare(one.rows[0].cells[column], other.rows[0].cells[column])),
  );
  for (const title of titles) title.removeAttribute("aria-sort");
  titles[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
}

/** A click on a title sorts all of `together` by that column, the best first. A second click reverses the order. */
function makeSortable(table, together) {
  [...table.tHead.rows[0].cells].forEach((title, column) => {
    const button = element("button", { type: "button" }, ...title.childNodes);
    title.append(button);
    button.addEventListener("click", () => {
      const bestFirst = "descending" in title.dataset ? -1 : 1;
      const direction = { ascending: -1, descending: 1 }[title.getAttribute("aria-sort")] ?? bestFirst;
      for (const one of together) sortRows(one, column, direction);
    });
  });
}

/** Draws each interval below its numbers. All that stand in one column share an axis. */
function drawIntervals(rows) {
  const columns = new Map();
  for (const interval of rows.flatMap((row) => [...row.rows[0].querySelectorAll(".interval")])) {
    const column = interval.parentElement.cellIndex;
    columns.set(column, [...(columns.get(column) ?? []), interval]);
  }
  for (const intervals of columns.values()) {
    const lowest = Math.min(...intervals.map(({ dataset }) => dataset.low));
    const highest = Math.max(...intervals.map(({ dataset }) => dataset.high));
    for (const interval of intervals) {
      const bar = element("span", { className: "bar" });
      for (const name of ["low", "value", "high"]) {
        bar.style.setProperty(`--${name}`, `${(100 * (interval.dataset[name] - lowest)) / (highest - lowest || 1)}%`);
      }
      interval.after(bar);
    }
  }
}

function startRowFilter(rows) {
  const apply = () => {
    const wanted = byId("row-search").value.trim().toLowerCase();
    for (const row of rows) {
      const rank = row.rows[0].cells[0].textContent.trim();
      const name = row.querySelector(".opener").textContent;
      const isLeading = rank === "1" || rank.endsWith("≈") || row.parentElement.tBodies.length === 1;
      row.hidden = !name.toLowerCase().includes(wanted) || (byId("row-leading").checked && !isLeading);
    }
    const shown = rows.filter((row) => !row.hidden).length;
    byId("row-count").textContent = shown < rows.length ? `${shown} of ${rows.length} rows` : "";
  };
  follow([byId("row-filter")], apply);
}

function makeOpenable(row) {
  const opener = row.querySelector(".opener");
  opener.addEventListener("click", () => {
    row.rows[1].hidden = !row.rows[1].hidden;
    opener.setAttribute("aria-expanded", !row.rows[1].hidden);
    document.dispatchEvent(new Event("row-opened"));
  });
}

export function startTables() {
  const rankings = [...document.querySelectorAll("table.ranking")];
  for (const table of document.querySelectorAll("table.sortable")) {
    makeSortable(table, rankings.includes(table) ? rankings : [table]);
  }
  const rows = rankings.flatMap((table) => [...table.tBodies]);
  if (!rows.length) return;
  drawIntervals(rows);
  startRowFilter(rows);
  for (const row of rows) makeOpenable(row);
}
