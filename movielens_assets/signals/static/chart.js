// Turns the shown series into Plotly's traces and layout.

const AXIS_TITLES = new Map([["time", "wall-clock time (s)"]]);
const CHART_CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
};
const PAPER = { ink: "#1b2230", muted: "#444d5c", grid: "#e4e7ec", paper: "#ffffff" }; // for exports
const MOST_ON_TOP = 4; // more legend entries stand beside the plot, which then keeps its height
const MOST_SINGLY = 8; // of more curves, the legend lists the groups' colours and the signals' styles
const LEGEND_ROW = 19;

// Plotly reads tags, entities, `%{…}` and `$…$` in its labels.
const plain = (text) => text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const translucent = (hex, opacity) => hex + Math.round(opacity * 255).toString(16).padStart(2, "0");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function bandOf(stats, centre, band) {
  if (band === "range") return [stats.min, stats.max];
  const width = band === "ci" ? stats.margin : stats.std;
  const middle = band === "ci" ? stats.mean : centre; // the interval is the mean's, whichever line is drawn
  return [middle.map((y, i) => y - width[i]), middle.map((y, i) => y + width[i])];
}

// One outline for each stretch that has a band, so that no fill bridges a stretch with a single run.
function outline({ x, breaks }, [low, high], floor) {
  const xs = [], ys = [];
  for (let start = 0, end = 1; start < x.length; start = end++) {
    if (!Number.isFinite(low[start])) continue;
    while (end < x.length && Number.isFinite(low[end]) && !breaks.has(end)) end++;
    for (let i = start; i < end; i++) xs.push(x[i]), ys.push(Math.max(high[i], floor));
    for (let i = end - 1; i >= start; i--) xs.push(x[i]), ys.push(Math.max(low[i], floor));
    xs.push(NaN), ys.push(NaN);
  }
  return { x: Float64Array.from(xs), y: Float64Array.from(ys) };
}

// A log axis has no place for a band's part at or below zero.
function logFloor(stats) {
  const positive = [...stats.min, ...stats.mean].filter((y) => y > 0);
  return positive.length ? positive.reduce((a, b) => Math.min(a, b)) / 2 : -Infinity;
}

// A line with a gap at each break, and a dot for each point that no line reaches.
function broken({ x, breaks }, y, colour) {
  const xs = [], ys = [];
  x.forEach((at, i) => {
    if (breaks.has(i)) xs.push(NaN), ys.push(NaN);
    xs.push(at), ys.push(y[i]);
  });
  const size = ys.map((value, i) => (Number.isFinite(value) && ![ys[i - 1], ys[i + 1]].some(Number.isFinite) ? 7 : 0));
  const dots = size.includes(7) ? { mode: "lines+markers", marker: { color: colour, size, opacity: 1, line: { width: 0 } } } : {};
  return { x: Float64Array.from(xs), y: Float64Array.from(ys), ...dots };
}

function seriesTraces(series, view, crowd) {
  const { curve, stats, colour, dash } = series;
  const { x } = stats, centre = stats[view.centre], total = curve.runs.length;
  const trace = (role, more) => ({
    meta: { role, group: curve.group, signal: curve.signal },
    yaxis: series.right ? "y2" : "y",
    mode: "lines",
    showlegend: false,
    hoverinfo: "skip",
    visible: series.muted ? "legendonly" : true,
    ...more,
  });
  const hover = (name) => ({ hoverinfo: "all", hovertemplate: `${plain(name)}<br><b>%{y:.5~g}</b> at %{x:,}<extra></extra>` });
  const traces = [];
  if (view.band !== "none" && !view.separate) {
    const fillcolor = translucent(colour, Math.max(0.18 * Math.min(4 / crowd, 1), 0.05));
    // The hairline keeps a spike visible that is narrower than a pixel.
    const line = { width: view.band === "range" ? 0.7 : 0, color: translucent(colour, 0.45) };
    const shape = outline(stats, bandOf(stats, centre, view.band), view.logarithmic ? logFloor(stats) : -Infinity);
    if (shape.x.length) traces.push(trace("band", { ...shape, fill: "toself", fillcolor, line }));
  }
  if (view.separate) {
    stats.runs.forEach((y, run) => {
      const line = { color: translucent(colour, 0.5), width: 1, dash };
      traces.push(trace("run", { ...broken(stats, y, colour), line, ...hover(`${series.label} · ${curve.runs[run]}`) }));
    });
  }
  const partial = stats.n.some((n) => n < total);
  const line = { color: colour, dash, width: x.length > 1000 && !stats.reach ? 1.3 : crowd > MOST_SINGLY ? 1.7 : 2.2 };
  if (view.separate) Object.assign(line, { dash: view.overlaid ? dash : "dash", width: 2.6 });
  // Where runs are missing, only the faint line of the whole curve is left.
  const faint = { ...line, color: translucent(colour, 0.65), width: Math.min(line.width * 0.6, 1.3) };
  const named = view.separate ? hover(series.label) : {};
  traces.push(trace("centre", { ...broken(stats, centre, colour), line: partial ? faint : line, ...named }));
  if (partial) {
    traces.push(trace("complete", { ...broken(stats, centre.map((y, i) => (stats.n[i] < total ? NaN : y)), colour), line }));
    traces.push(trace("count", { ...broken(stats, stats.n, colour), yaxis: "y3", line: { color: colour, width: 1.5, shape: "hvh" } }));
  }
  return traces;
}

// Where many curves have the same number of runs, the caption says it once.
function commonRuns(shown) {
  const counts = new Set(shown.map(({ curve }) => curve.runs.length));
  return shown.length > MOST_ON_TOP && counts.size === 1 ? counted([...counts][0], "run") : "";
}

// Traces without points, one for each entry. `meta.keys` are the curves that a click on it hides or shows.
function legendTraces(shown, ink) {
  const entry = (members, name, color, dash) => ({
    meta: { role: "legend", keys: members.map((series) => series.key) },
    x: [null],
    y: [null],
    mode: "lines",
    name: plain(name),
    line: { color, dash, width: 2.2 },
    hoverinfo: "skip",
    visible: members.every((series) => series.muted) ? "legendonly" : true,
  });
  const runs = (members) => counted(Math.max(...members.map(({ curve }) => curve.runs.length)), "run");
  const noted = (label, ...notes) => (notes.some(Boolean) ? `${label} (${notes.filter(Boolean).join(", ")})` : label);
  const counting = !commonRuns(shown);
  const by = (key) => [...new Set(shown.map(({ curve }) => curve[key]))].map((name) => shown.filter(({ curve }) => curve[key] === name));
  const [groups, signals] = [by("group"), by("signal")];
  const oneColourEach = groups.every((members) => members.every(({ colour }) => colour === members[0].colour));
  if (shown.length <= MOST_SINGLY || groups.length < 2 || signals.length < 2 || !oneColourEach) {
    return shown.map((s) => entry([s], noted(s.label, counting && runs([s]), s.right && "right"), s.colour, s.dash));
  }
  return [
    ...signals.map((all) => entry(all, noted(all[0].signalLabel, all[0].right && "right"), ink, all[0].dash)),
    ...groups.map((all) => entry(all, noted(all[0].groupLabel, counting && runs(all)), all[0].colour, "solid")),
  ];
}

// Part of the chart, so that an exported image says what it shows.
function caption(shown, view, partial) {
  const bands = { std: "± standard deviation", ci: "with the mean's 95% interval", range: "with min to max", none: "" };
  const centre = `${view.centre} of ${commonRuns(shown) || "runs"}`;
  const parts = [view.separate ? `each run, and the ${centre} ${view.overlaid ? "in bold" : "dashed"}` : `${centre} ${bands[view.band]}`];
  if (view.shared) parts.unshift(plain(view.shared));
  if (view.smoothed) parts.push("runs smoothed");
  if (partial) parts.push("thin where runs are missing");
  if (view.logarithmic && shown.some(({ stats }) => stats[view.centre].some((y) => y <= 0))) parts.push("y ≤ 0 hidden");
  return parts.join("  ·  ");
}

// A zoom lasts for as long as its axis shows the same thing.
function zoomKeys(shown, view) {
  const y = (right) => JSON.stringify([view.axis, view.logarithmic, ...new Set(shown.filter((s) => s.right === right).map((s) => s.curve.signal))]);
  return { xaxis: `x ${view.axis}`, yaxis: `y ${y(false)}`, yaxis2: `y2 ${y(true)}` };
}

function chartLayout(shown, view, traces, { ink, muted, grid, paper }) {
  const signalsOn = (right) => [...new Set(shown.filter((s) => s.right === right).map((s) => s.signalLabel))];
  const partial = traces.some((trace) => trace.meta.role === "count");
  const beside = traces.filter((trace) => trace.meta.role === "legend").length > MOST_ON_TOP;
  // The legend names the signals where an axis has too many to.
  const title = (names) => (names.length > 3 ? `value of ${names.length} signals` : names.map(plain).join("<br>"));
  const zoomed = (name) => {
    const range = view.zoom[name]?.split("_").map(Number);
    return range ? { range, autorange: false } : { autorange: true };
  };
  const axis = (...names) => ({
    title: { text: title(names), standoff: 10, font: { size: 13, color: ink } },
    gridcolor: grid,
    linecolor: grid,
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    minexponent: 4,
  });
  const yAxis = (right) => ({
    ...axis(...signalsOn(right)),
    exponentformat: "e",
    minexponent: 6,
    separatethousands: true,
    minorloglabels: "complete",
    ...(view.logarithmic ? { tickformat: ",~g" } : {}),
    type: view.logarithmic ? "log" : "linear",
    ...zoomed(right ? "yaxis2" : "yaxis"),
  });
  const layout = {
    font: { family: themed("--font"), size: 12, color: muted },
    paper_bgcolor: paper,
    plot_bgcolor: paper,
    margin: { l: 60, r: 24, t: beside ? 34 : 60, b: 44 },
    title: { text: caption(shown, view, partial), font: { size: 12 }, x: 0, y: 1, yanchor: "top", pad: { t: 10, l: 12 } },
    hovermode: view.separate ? "closest" : false,
    hoverlabel: { bgcolor: paper, bordercolor: grid, font: { color: ink } },
    modebar: { bgcolor: translucent(paper, 0), color: muted, activecolor: ink, uirevision: "kept" },
    showlegend: true,
    legend: {
      ...(beside ? { x: signalsOn(true).length ? 1.12 : 1.01, y: 1, yanchor: "top" } : { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" }),
      font: { color: ink, size: beside ? 11 : 12 },
      itemwidth: view.overlaid ? 36 : 30,
      itemdoubleclick: false,
    },
    xaxis: {
      ...axis(AXIS_TITLES.get(view.axis) ?? view.axis),
      type: "linear",
      anchor: partial ? "y3" : "y",
      hoverformat: ",.10~r",
      ...zoomed("xaxis"),
    },
    yaxis: { ...yAxis(false), domain: [partial ? 0.12 : 0, 1] },
  };
  if (signalsOn(true).length) {
    layout.yaxis2 = { ...yAxis(true), overlaying: "y", side: "right", tickmode: "auto", showgrid: false };
  }
  if (partial) {
    const most = Math.max(...shown.map((series) => series.curve.runs.length));
    layout.yaxis3 = { ...axis("runs"), domain: [0, 0.08], range: [0, most * 1.15], tickvals: [0, most], fixedrange: true };
  }
  return layout;
}

function figure(shown, view, theme) {
  const crowd = shown.filter((series) => !series.muted).length;
  const layers = ["band", "run", "centre", "complete", "count"];
  const curves = shown.flatMap((series) => seriesTraces(series, view, crowd));
  curves.sort((a, b) => layers.indexOf(a.meta.role) - layers.indexOf(b.meta.role));
  const data = [...curves, ...legendTraces(shown, theme.ink)];
  return { data, layout: chartLayout(shown, view, data, theme) };
}

function drawChart(chart, shown, view) {
  const [ink, muted, grid, paper] = ["--ink", "--muted", "--rule", "--card"].map(themed);
  return Plotly.react(chart, { ...figure(shown, view, { ink, muted, grid, paper }), config: CHART_CONFIG });
}

// For a paper: light whatever the screen's theme, without hidden curves, and tall enough for the whole legend.
function exportChart(shown, view, format) {
  const drawn = shown.filter((series) => !series.muted);
  const allRight = drawn.every((series) => series.right);
  const zoom = allRight ? { ...view.zoom, yaxis: view.zoom.yaxis2 } : view.zoom;
  const image = figure(allRight ? drawn.map((series) => ({ ...series, right: false })) : drawn, { ...view, zoom }, PAPER);
  const entries = image.data.filter((trace) => trace.meta.role === "legend").length;
  const size = { width: entries > MOST_ON_TOP ? 1200 : 960, height: Math.max(560, entries * LEGEND_ROW + 120) };
  return Plotly.downloadImage(image, { format, filename: "signals", ...size, scale: format === "png" ? 2 : 1 });
}
