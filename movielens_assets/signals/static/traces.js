// These functions turn the shown series into Plotly's traces. A trace's `meta.role` says what it draws.

// With more curves than this, lines are thinner, and the legend lists the groups and the signals separately.
const MANY_CURVES = 8;
// With more curves than this, a number of runs that they all have is given once, in the caption.
const FEW_CURVES = 4;
const LEGEND_TEXT_WIDTH = 300;
const DOT_SIZE = 7;
const LAYERS = ["band", "run", "centre", "complete", "count"];

/** Escape a text for Plotly, which reads tags, entities, `%{…}` and `$…$` in its labels. */
function escapeForPlotly(text) {
  return text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

/** Return the low and the high edge of the band that the view asks for. */
function bandEdges(stats, view) {
  if (view.band === "range") return [stats.min, stats.max];
  // The interval is the mean's, whichever line is drawn.
  const middle = view.band === "ci" ? stats.mean : stats[view.centre];
  const halfWidth = view.band === "ci" ? stats.margin : stats.std;
  return [middle.map((y, i) => y - halfWidth[i]), middle.map((y, i) => y + halfWidth[i])];
}

/** Outline each stretch that has a band separately, so that no fill bridges a stretch with a single run. */
function bandOutline({ x, breaks }, [low, high], floor) {
  const xs = [];
  const ys = [];
  const addPoint = (i, edge) => {
    xs.push(x[i]);
    ys.push(Math.max(edge[i], floor));
  };
  let start = 0;
  while (start < x.length) {
    let end = start + 1;
    if (Number.isFinite(low[start])) {
      while (end < x.length && Number.isFinite(low[end]) && !breaks.has(end)) end++;
      for (let i = start; i < end; i++) addPoint(i, high);
      for (let i = end - 1; i >= start; i--) addPoint(i, low);
      xs.push(NaN);
      ys.push(NaN);
    }
    start = end;
  }
  return { x: Float64Array.from(xs), y: Float64Array.from(ys) };
}

/** Return the lowest y to draw on a log axis, which has no place for a band's part at or below zero. */
function logFloor(stats) {
  const positive = [...stats.min, ...stats.mean].filter((y) => y > 0);
  if (!positive.length) return -Infinity;
  return positive.reduce((a, b) => Math.min(a, b)) / 2;
}

/** Return the points of a line with a gap at each break, and with a dot for each point that no line reaches. */
function linePoints({ x, breaks }, y, colour) {
  const xs = [];
  const ys = [];
  for (let i = 0; i < x.length; i++) {
    if (breaks.has(i)) {
      xs.push(NaN);
      ys.push(NaN);
    }
    xs.push(x[i]);
    ys.push(y[i]);
  }
  const points = { x: Float64Array.from(xs), y: Float64Array.from(ys) };
  const isAlone = (i) => Number.isFinite(ys[i]) && !Number.isFinite(ys[i - 1]) && !Number.isFinite(ys[i + 1]);
  const sizes = ys.map((_, i) => (isAlone(i) ? DOT_SIZE : 0));
  if (sizes.includes(DOT_SIZE)) {
    points.mode = "lines+markers";
    points.marker = { color: colour, size: sizes, opacity: 1, line: { width: 0 } };
  }
  return points;
}

/** Create a trace of a series, with the properties that all of them share. */
function makeTrace(series, role, properties) {
  return {
    meta: { role, group: series.group, signal: series.signal },
    yaxis: series.right ? "y2" : "y",
    mode: "lines",
    showlegend: false,
    hoverinfo: "skip",
    visible: series.muted ? "legendonly" : true,
    ...properties,
  };
}

/** Return the properties that make Plotly name a trace, and give its value, under the pointer. */
function hoverLabel(name) {
  const value = `<b>%{y:.${CURVE_DIGITS}~g}</b> at %{x:,}`;
  return { hoverinfo: "all", hovertemplate: `${escapeForPlotly(name)}<br>${value}<extra></extra>` };
}

/** Return the trace of a series' band, in an array that is empty if no stretch has one. */
function bandTraces(series, view, curveCount) {
  const { stats, colour } = series;
  const outline = bandOutline(stats, bandEdges(stats, view), view.logarithmic ? logFloor(stats) : -Infinity);
  if (!outline.x.length) return [];
  // Many bands overlap, so each gets fainter.
  const opacity = Math.max(0.18 * Math.min(FEW_CURVES / curveCount, 1), 0.05);
  // The hairline keeps a spike visible that is narrower than a pixel.
  const line = { width: view.band === "range" ? 0.7 : 0, color: translucent(colour, 0.45) };
  return [makeTrace(series, "band", { ...outline, fill: "toself", fillcolor: translucent(colour, opacity), line })];
}

/** Return a trace for each run of a series. */
function runTraces(series) {
  const { curve, stats, colour, dash } = series;
  return stats.runs.map((y, run) =>
    makeTrace(series, "run", {
      ...linePoints(stats, y, colour),
      ...hoverLabel(`${series.label} · ${curve.runs[run]}`),
      line: { color: translucent(colour, 0.5), width: 1, dash },
    }),
  );
}

/** Return the style of the line that shows a series' mean or median. */
function centreLine({ stats, colour, dash }, view, curveCount) {
  if (view.separate) return { color: colour, dash: view.overlaid ? dash : "dash", width: 2.6 };
  const isNoisy = stats.x.length > 1000 && stats.radius === 0;
  if (isNoisy) return { color: colour, dash, width: 1.3 };
  return { color: colour, dash, width: curveCount > MANY_CURVES ? 1.7 : 2.2 };
}

/** Return the traces of a series' mean or median and, if runs are missing somewhere, of its count of runs. */
function centreTraces(series, view, curveCount) {
  const { curve, stats, colour } = series;
  const centre = stats[view.centre];
  const line = centreLine(series, view, curveCount);
  const whole = { ...linePoints(stats, centre, colour), ...(view.separate ? hoverLabel(series.label) : {}) };
  if (stats.n.every((n) => n === curve.runs.length)) return [makeTrace(series, "centre", { ...whole, line })];

  // The whole curve is drawn faintly, and the part that all runs reach is drawn over it.
  const faintLine = { ...line, color: translucent(colour, 0.65), width: Math.min(line.width * 0.6, 1.3) };
  const complete = centre.map((y, i) => (stats.n[i] === curve.runs.length ? y : NaN));
  const countLine = { color: colour, width: 1.5, shape: "hvh" };
  return [
    makeTrace(series, "centre", { ...whole, line: faintLine }),
    makeTrace(series, "complete", { ...linePoints(stats, complete, colour), line }),
    makeTrace(series, "count", { ...linePoints(stats, stats.n, colour), yaxis: "y3", line: countLine }),
  ];
}

/** Return the traces of all the series, from the lowest layer to the highest. */
function curveTraces(shown, view) {
  const curveCount = shown.filter((series) => !series.muted).length;
  const traces = [];
  for (const series of shown) {
    if (view.separate) traces.push(...runTraces(series));
    else if (view.band !== "none") traces.push(...bandTraces(series, view, curveCount));
    traces.push(...centreTraces(series, view, curveCount));
  }
  return traces.sort((a, b) => LAYERS.indexOf(a.meta.role) - LAYERS.indexOf(b.meta.role));
}

/** Return a text such as "5 runs" if there are several curves and all have that many, and otherwise "". */
function commonRunCount(shown) {
  const counts = new Set(shown.map(({ curve }) => curve.runs.length));
  if (shown.length <= FEW_CURVES || counts.size > 1) return "";
  return counted(shown[0].curve.runs.length, "run");
}

/** Split series into lists that share the value of a property, such as "group". */
function splitBy(seriesList, property) {
  const values = new Set(seriesList.map((series) => series[property]));
  return [...values].map((value) => seriesList.filter((series) => series[property] === value));
}

/** Create a trace without points, which is a legend entry. A click on it hides or shows its `members`. */
function legendEntry(members, label, notes, color, dash) {
  const text = notes.length ? `${label} (${notes.join(", ")})` : label;
  const lines = wrapText(text, LEGEND_TEXT_WIDTH, `12px ${cssVariable("--font")}`);
  return {
    meta: { role: "legend", keys: members.map((series) => series.key), lines: lines.length },
    x: [null],
    y: [null],
    mode: "lines",
    name: lines.map(escapeForPlotly).join("<br>"),
    line: { color, dash, width: 2.2 },
    hoverinfo: "skip",
    visible: members.every((series) => series.muted) ? "legendonly" : true,
  };
}

/** Return the legend's entries: one for each curve or, if they are many, one for each signal and each group. */
function legendTraces(shown, ink) {
  const sideNotes = (series) => (series.right ? ["right"] : []);
  const runNotes = (members) => {
    if (commonRunCount(shown)) return [];
    return [counted(Math.max(...members.map(({ curve }) => curve.runs.length)), "run")];
  };
  const groups = splitBy(shown, "group");
  const signals = splitBy(shown, "signal");
  const hasOneColourEach = groups.every((members) => members.every(({ colour }) => colour === members[0].colour));
  if (shown.length > MANY_CURVES && groups.length > 1 && signals.length > 1 && hasOneColourEach) {
    return [
      ...signals.map((members) => legendEntry(members, members[0].signalLabel, sideNotes(members[0]), ink, members[0].dash)),
      ...groups.map((members) => legendEntry(members, members[0].groupLabel, runNotes(members), members[0].colour, "solid")),
    ];
  }
  return shown.map((series) =>
    legendEntry([series], series.label, [...runNotes([series]), ...sideNotes(series)], series.colour, series.dash),
  );
}
