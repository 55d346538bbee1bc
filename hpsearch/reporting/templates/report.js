const table = document.getElementById("leaderboard");
const headings = [...table.tHead.rows[0].cells];

// The cell of a rounded number has the exact value in data-value.
const getCellValue = (cell) => cell.dataset.value ?? cell.textContent;

function sortRows(column, direction) {
  // Each body is sorted separately, so that pruned trials stay below the complete ones.
  for (const body of [...table.tBodies]) {
    const rows = [...body.rows].map((row) => [getCellValue(row.cells[column]), row]);
    rows.sort(([a], [b]) => {
      if (!a || !b) return !a - !b; // empty cells stay last either way
      return direction * (isNaN(a) || isNaN(b) ? a.localeCompare(b) : a - b);
    });
    const sorted = body.cloneNode();
    rows.forEach(([, row]) => sorted.append(row));
    body.replaceWith(sorted);
  }
}

headings.forEach((heading, column) => {
  heading.addEventListener("click", () => {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    sortRows(column, direction);
  });
});
