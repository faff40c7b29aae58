// These functions show, sort and save the table of final scores. Its rows come from `rankSignal`.

// The rows are in the order of the ranking until the user sorts by another column.
const RANKED_COLUMN = "iqm";

/** Return the digits that tell the groups apart on one signal, and the runs within each group. */
function scoreDigits(rows) {
  const comparisons = [
    rows.map(({ fields }) => fields.iqm),
    rows.map(({ fields }) => fields.mean),
    ...rows.map(({ fields }) => [fields.min, fields.max]),
  ];
  return Math.max(...comparisons.map((values) => digitsToTellApart(values, SCORE_DIGITS)));
}

/** Join the two formatted ends of a range, or give one if they are the same. A line breaks only after "to". */
function rangeText(low, high) {
  return low === high ? low : `${low}\u00a0to ${high}`;
}

/** Format a probability to two decimals. Like Python, this rounds an exact half, such as 0.125, to even. */
function formatProbability(value) {
  const isExactHalf = (value * 8) % 2 === 1;
  if (!isExactHalf) return value.toFixed(2);
  return ((2 * Math.round(value * 50)) / 100).toFixed(2);
}

/** Give the chance of beating the other group or, for that group itself, say what it is. */
function comparisonText({ series, fields, isBest }, baseline) {
  if (fields.probability !== null) return formatProbability(fields.probability);
  if (fields.group === baseline) return "baseline";
  if (isBest) return "best";
  return series.score.mostlyDiverged ? "diverged" : "–";
}

/** Give the interval of that chance, if it has one. */
function comparisonIntervalText({ fields }) {
  if (fields.probability_low === null) return "–";
  return rangeText(formatProbability(fields.probability_low), formatProbability(fields.probability_high));
}

/** Give the number of runs, and how many of them diverged. */
function runsText({ fields: { n, diverged } }) {
  return diverged ? `${n + diverged} (${diverged} diverged)` : String(n);
}

/** Describe the columns of numbers. Each has the field to sort by, a title, its cells' text, and maybe a hint. */
function numberColumns(axis, baseline) {
  const number = (key) => (row, digits) => formatNumber(row.fields[key], digits);
  const range = (low, high) => (row, digits) => rangeText(number(low)(row, digits), number(high)(row, digits));
  return [
    { key: "n", title: "Runs", text: runsText },
    { key: "mean", title: "Mean", text: number("mean") },
    { key: "std", title: "Std", text: ({ fields }) => formatNumber(fields.std) },
    { key: "ci_low", title: "95% CI", text: range("ci_low", "ci_high"), hint: "The mean's interval, by Student's t" },
    {
      key: "iqm",
      title: "IQM",
      text: number("iqm"),
      hint: "Interquartile mean: the mean without the lowest and highest quarter of the runs",
    },
    { key: "iqm_low", title: "95% CI", text: range("iqm_low", "iqm_high"), hint: "The IQM's interval, by percentile bootstrap" },
    {
      key: "probability",
      title: baseline ? "P(beats baseline)" : "P(beats best)",
      text: (row) => comparisonText(row, baseline),
      hint: "The share of pairs of runs that this group wins",
    },
    { key: "probability_low", title: "95% CI", text: comparisonIntervalText, hint: "That share's interval, by percentile bootstrap" },
    { key: "median", title: "Median", text: number("median") },
    { key: "max", title: "Min to max", text: range("min", "max") },
    { key: "tail_mean", title: "Last 10%", text: number("tail_mean"), hint: "The mean over the last tenth of each run's points" },
    {
      key: "last_end",
      title: "Ended at",
      text: ({ fields }) => rangeText(formatCompact(fields.first_end), formatCompact(fields.last_end)),
      hint: `Where the runs ended, in ${axis}`,
    },
  ];
}

/** Tell whether a column has its best rows first when it is in ascending order. */
function isBestWhenAscending(key, better) {
  if (["group", "signal", "std"].includes(key)) return true;
  if (["n", "probability", "probability_low", "last_end"].includes(key)) return false;
  return better === "lower";
}

/** Compare two rows by one of their fields, so that the better comes first, and a missing number last. */
function compareRows(a, b, key) {
  if (key === RANKED_COLUMN) return a.position - b.position;
  if (key === "group" || key === "signal") return naturalOrder(a.fields[key], b.fields[key]);
  const sign = isBestWhenAscending(key, a.fields.better) ? 1 : -1;
  const sortValue = ({ fields }) => {
    if (key.startsWith("probability") && fields.group === fields.versus) return sign * 0.5;
    return fields[key] === null ? Number.MAX_VALUE : sign * fields[key];
  };
  return sortValue(a) - sortValue(b);
}

/** Sort the rows as the user asked. Signals have their own units, so each signal's rows stay together. */
function sortRows(rowsBySignal, { sort, reversed }) {
  const key = sort || RANKED_COLUMN;
  const compare = (a, b) => (reversed ? compareRows(b, a, key) : compareRows(a, b, key));
  if (key === "signal") return rowsBySignal.flat().sort(compare);
  return rowsBySignal.flatMap((rows) => rows.sort(compare));
}

/** Create a series' row of the table, with empty cells for its numbers. */
function scoreRowElement(series, columns, state, actions) {
  const { key, group, signal } = series;
  const box = element("input", { type: "checkbox", ariaLabel: `Draw ${signal} in ${group}` });
  box.onchange = () => actions.toggle(state.muted, key);
  const picker = colourPicker(`${signal} in ${group}`, (colour) => actions.recolour(key, colour));
  const badge = element("mark", { title: "The best of the shown groups" }, "best");
  const direction = element("button", { className: "direction" });
  direction.onclick = () => actions.setBetter(signal, direction.value === "lower" ? "higher" : "lower");
  const groupName = element("span", {}, ...withLineBreaks(series.groupLabel));
  const signalName = element("span", {}, ...withLineBreaks(series.signalLabel));
  return element(
    "tr",
    {},
    element("td", { title: group }, element("div", {}, box, picker, groupName, badge)),
    element("td", { title: signal }, element("div", {}, signalName, direction)),
    ...columns.map((column) => element("td", { className: column.key })),
  );
}

/** Put a row's current values into its element. */
function updateScoreRow(rowElement, row, columns, digits) {
  const [box, picker, direction] = rowElement.querySelectorAll("input, button");
  box.checked = !row.series.muted;
  picker.value = row.series.colour;
  direction.value = row.fields.better;
  direction.title = `${row.fields.better === "lower" ? "Lower" : "Higher"} is better. Click to switch.`;
  direction.ariaLabel = direction.title;
  rowElement.classList.toggle("best", row.isBest);
  rowElement.querySelector("mark").hidden = !row.isBest;
  for (const column of columns) {
    rowElement.querySelector(`td.${column.key}`).textContent = column.text(row, digits);
  }
}

/** Show the table's headings, and mark the one that it is sorted by. */
function showScoreHeadings(columns, better, state, actions) {
  const { tHead } = byId("scores");
  const headings = [{ key: "group", title: "Group" }, { key: "signal", title: "Signal" }, ...columns];
  const headingCell = ({ key, title, hint = "" }) =>
    element("th", { scope: "col", title: hint }, element("button", { onclick: () => actions.sortBy(key) }, title));
  rebuildIfChanged(tHead, headings, () => [element("tr", {}, ...headings.map(headingCell))]);
  const sortKey = state.sort || RANKED_COLUMN;
  const order = isBestWhenAscending(sortKey, better) !== state.reversed ? "ascending" : "descending";
  headings.forEach(({ key }, index) => {
    tHead.rows[0].cells[index].ariaSort = key === sortKey ? order : null;
  });
}

/** Show the table, and the choice of a baseline. `labels` maps the groups' names to their labels. */
function showScores(rows, axis, baseline, labels, state, actions) {
  byId("finals").hidden = rows.length === 0;
  const columns = numberColumns(axis, baseline);
  showScoreHeadings(columns, rows[0]?.fields.better, state, actions);

  const [body] = byId("scores").tBodies;
  const names = rows.map(({ series }) => [series.key, series.groupLabel, series.signalLabel]);
  rebuildIfChanged(body, names, () => rows.map(({ series }) => scoreRowElement(series, columns, state, actions)));
  const digitsBySignal = new Map();
  for (const signal of new Set(rows.map(({ fields }) => fields.signal))) {
    digitsBySignal.set(signal, scoreDigits(rows.filter(({ fields }) => fields.signal === signal)));
  }
  rows.forEach((row, index) => updateScoreRow(body.rows[index], row, columns, digitsBySignal.get(row.fields.signal)));

  const choices = [["", "the best"], ...labels];
  rebuildIfChanged(byId("baseline"), choices, () => choices.map(([name, label]) => new Option(label, name)));
  byId("baseline").value = baseline;
}

/** Format a value as a cell of a CSV file. A spreadsheet would run a name that starts like a formula. */
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  const inert = value.replace(/^(?=\s*[=+@-]|[\t\r])/, "'");
  return `"${inert.replaceAll('"', '""')}"`;
}

/** Save the table as a CSV file. */
function saveScores(rows) {
  const lines = [Object.keys(rows[0].fields), ...rows.map(({ fields }) => Object.values(fields).map(csvCell))];
  const file = new Blob(lines.map((cells) => `${cells.join(",")}\n`), { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "scores.csv" }).click();
}
