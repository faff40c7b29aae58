// The table of final scores: sorting, which group beats which, and saving it.

// The share of pairs of runs that `own` wins, a tie counting half.
function chanceOfBeating(own, other, sign) {
  let wins = 0;
  for (const a of own) for (const b of other) wins += (Math.sign(sign * (a - b)) + 1) / 2;
  return wins / (own.length * other.length);
}

// A row for each shown curve. It is compared with the baseline or, where that lacks the signal, with the best.
function scoreRows(shown, state, arrays) {
  const lasts = ({ curve }) => decodeArray(arrays[curve.lasts]);
  return shown.map((series) => {
    const { group, signal, final } = series.curve;
    const better = state.better.get(signal) ?? series.curve.better, sign = better === "lower" ? -1 : 1;
    const rivals = shown.filter(({ curve }) => curve.signal === signal);
    const best = rivals.reduce((a, b) => (sign * b.curve.final.iqm > sign * a.curve.final.iqm ? b : a));
    const versus = rivals.find(({ curve }) => curve.group === state.baseline) ?? best;
    const probability = versus === series ? null : chanceOfBeating(lasts(series), lasts(versus), sign);
    return { series, group, signal, ...final, better, versus: versus.curve.group, probability };
  });
}

function scoreColumns(axis, baseline) {
  const plainly = (key) => (row) => formatNumber(row[key]);
  const span = (low, high, format = formatNumber) => (row) => [...new Set([format(row[low]), format(row[high])])].join(" to ");
  const briefly = (x) => x.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });
  const chance = (row) => row.probability?.toFixed(2) ?? (row.group === baseline ? "baseline" : "best");
  // The key to sort by, the title, the cell's text, and what the column means.
  return [
    ["n", "Runs", (row) => String(row.n)],
    ["mean", "Mean", plainly("mean")],
    ["std", "Std", plainly("std")],
    ["ci_low", "95% CI", span("ci_low", "ci_high"), "The mean's interval, by Student's t"],
    ["iqm", "IQM", plainly("iqm"), "Interquartile mean: the mean without the lowest and highest quarter of the runs"],
    ["iqm_low", "95% CI", span("iqm_low", "iqm_high"), "The IQM's interval, by percentile bootstrap"],
    ["probability", `P(beats ${baseline ? "baseline" : "best"})`, chance, "The share of pairs of runs that this group wins"],
    ["median", "Median", plainly("median")],
    ["max", "Min to max", span("min", "max")],
    ["tail_mean", "Last 10%", plainly("tail_mean"), "The mean over the last tenth of each run's points"],
    ["last_end", "Ended at", span("first_end", "last_end", briefly), `Where the runs ended, in ${axis}`],
  ];
}

// Signals have their own units, so their rows stay together.
function sortRows(rows, { sort, ascending }) {
  if (!sort) return rows;
  const signals = rows.map((row) => row.signal);
  const value = (row) => row[sort] ?? (sort === "probability" ? 0.5 : -Number.MAX_VALUE);
  const compare = (a, b) => (typeof value(a) === "string" ? naturalOrder(value(a), value(b)) : value(a) - value(b));
  const apart = (a, b) => (sort === "signal" ? 0 : signals.indexOf(a.signal) - signals.indexOf(b.signal));
  return rows.sort((a, b) => apart(a, b) || (ascending ? 1 : -1) * compare(a, b));
}

function nameCells({ series, group, signal }, actions) {
  const box = element("input", { type: "checkbox", ariaLabel: `Draw ${signal} in ${group}` });
  box.onchange = () => actions.toggle(state.muted, series.key);
  const picker = colourPicker(`${signal} in ${group}`, (colour) => actions.recolour(series.key, colour));
  const direction = element("button", { className: "direction" });
  direction.onclick = () => actions.setBetter(signal, direction.value === "lower" ? "higher" : "lower");
  return [
    element("td", { title: group }, element("div", {}, box, picker, element("span", {}, ...withBreaks(series.groupLabel)))),
    element("td", { title: signal }, element("div", {}, element("span", {}, ...withBreaks(series.signalLabel)), direction)),
  ];
}

function showScores(rows, axis, groups, state, actions) {
  const baseline = groups.has(state.baseline) ? state.baseline : "";
  const columns = scoreColumns(axis, baseline);
  const { tHead, tBodies } = byId("scores");
  const headings = [["group", "Group"], ["signal", "Signal"], ...columns];
  fill(tHead, headings, () => {
    const heading = ([key, text, , title = ""]) =>
      element("th", { scope: "col", title }, element("button", { onclick: () => actions.sortBy(key) }, text));
    return [element("tr", {}, ...headings.map(heading))];
  });
  headings.forEach(([key], index) => {
    tHead.rows[0].cells[index].ariaSort = key !== state.sort ? null : state.ascending ? "ascending" : "descending";
  });
  fill(tBodies[0], rows.map(({ series }) => [series.key, series.groupLabel, series.signalLabel]), () =>
    rows.map((row) => element("tr", {}, ...nameCells(row, actions), ...columns.map(([key]) => element("td", { className: key })))),
  );
  rows.forEach((row, index) => {
    const line = tBodies[0].rows[index];
    const [box, picker, direction] = line.querySelectorAll("input, button");
    box.checked = !row.series.muted;
    picker.value = row.series.colour;
    direction.value = row.better;
    direction.title = direction.ariaLabel = `${row.better === "lower" ? "Lower" : "Higher"} is better. Click to switch.`;
    columns.forEach(([, , text], column) => (line.cells[column + 2].textContent = text(row)));
  });
  const choices = [["", "the best"], ...groups];
  fill(byId("baseline"), choices, () => choices.map(([name, label]) => new Option(label, name)));
  byId("baseline").value = baseline;
  byId("finals").hidden = !rows.length;
}

function saveScores(rows) {
  // A spreadsheet would run a name that starts like a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+@-]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const keys = Object.keys(rows[0]).filter((key) => key !== "series");
  const lines = rows.map((row) => keys.map((key) => (typeof row[key] === "string" ? quoted(row[key]) : row[key])));
  const href = URL.createObjectURL(new Blob([keys, ...lines].map((cells) => `${cells.join(",")}\n`), { type: "text/csv" }));
  element("a", { href, download: "scores.csv" }).click();
}
