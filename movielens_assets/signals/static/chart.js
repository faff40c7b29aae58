// Turns the shown series into Plotly's traces and layout.

const AXIS_TITLES = new Map([["time", "wall-clock time (s)"]]);
const CHART_CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
};

// Plotly reads tags, entities, `%{…}` and `$…$` in its labels.
const plain = (text) => text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`);
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most / 3)}…${text.slice((-2 * most) / 3)}` : text);
const translucent = (hex, opacity) => hex + Math.round(opacity * 255).toString(16).padStart(2, "0");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function bandOf(stats, centre, band) {
  if (band === "range") return [stats.min, stats.max];
  const width = band === "ci" ? stats.margin : stats.std;
  const middle = band === "ci" ? stats.mean : centre; // the interval is the mean's, whichever line is drawn
  return [middle.map((y, i) => y - width[i]), middle.map((y, i) => y + width[i])];
}

// One outline for each stretch that has a band, so that no fill bridges a stretch with a single run.
function outline(x, [low, high], floor) {
  const xs = [], ys = [];
  for (let start = 0, end = 0; start < x.length; start = ++end) {
    while (end < x.length && Number.isFinite(low[end])) end++;
    if (end === start) continue;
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

function hoverTexts(stats, centre, band, total) {
  return Array.from(centre, (y, i) => {
    const spread = band && band[0][i] < band[1][i] ? `  [${formatNumber(band[0][i])}, ${formatNumber(band[1][i])}]` : "";
    const runs = stats.n[i] < total ? `${stats.n[i]} of ${total}` : total;
    return `<b>${formatNumber(y)}</b>${spread}  n = ${runs}`;
  });
}

function seriesTraces(series, view) {
  const { curve, stats, colour } = series;
  const { x } = stats, centre = stats[view.centre], total = curve.runs.length;
  const name = plain(shortened(series.label, 72));
  const common = {
    x,
    yaxis: series.right ? "y2" : "y",
    mode: "lines",
    legendgroup: series.key,
    showlegend: false,
    hoverinfo: "skip",
    visible: series.muted ? "legendonly" : true,
  };
  const trace = (role, more) => ({ ...common, meta: { role, group: curve.group, signal: curve.signal }, ...more });
  // A lone point draws no line.
  const dots = (y) => (y.filter(Number.isFinite).length === 1 ? { mode: "markers", marker: { color: colour, size: 7 } } : {});
  const band = view.band === "none" ? null : bandOf(stats, centre, view.band);
  const traces = [];
  if (band && !view.separate) {
    const fillcolor = translucent(colour, 0.18);
    // The hairline keeps a spike visible that is narrower than a pixel.
    const line = { width: view.band === "range" ? 0.7 : 0, color: translucent(colour, 0.45) };
    const shape = outline(x, band, view.logarithmic ? logFloor(stats) : -Infinity);
    if (shape.x.length) traces.push(trace("band", { ...shape, fill: "toself", fillcolor, line }));
  }
  if (view.separate) {
    stats.runs.forEach((y, run) => {
      const label = plain(shortened(`${series.label} · ${curve.runs[run]}`, 96));
      const hover = { hoverinfo: "all", hovertemplate: `${label}<br><b>%{y:.5~g}</b> at %{x:,}<extra></extra>` };
      const line = { color: translucent(colour, 0.5), width: 1 };
      traces.push(trace("run", { y, name: label, line, ...dots(y), ...hover }));
    });
  }
  const partial = stats.n.some((n) => n < total);
  const line = { color: colour, width: x.length > 1000 && !stats.reach ? 1.3 : 2.2 };
  if (view.separate) Object.assign(line, { dash: "dash", width: 2.6 });
  const legend = { showlegend: true, name: `${name} (${counted(total, "run")}${series.right ? ", right" : ""})` };
  // Where runs are missing, only the faint line of the whole curve is left.
  traces.push(
    trace("centre", {
      y: centre,
      line: partial ? { ...line, color: translucent(colour, 0.65), width: Math.min(line.width * 0.6, 1.3) } : line,
      text: hoverTexts(stats, centre, band, total),
      hoverinfo: "all",
      hovertemplate: `${name}: %{text}<extra></extra>`,
      ...dots(centre),
      ...(partial ? {} : legend),
    }),
  );
  if (partial) {
    traces.push(trace("complete", { y: centre.map((y, i) => (stats.n[i] < total ? NaN : y)), line, ...legend }));
    traces.push(trace("count", { y: stats.n, yaxis: "y3", line: { color: colour, width: 1.5, shape: "hvh" } }));
  }
  return traces;
}

// Part of the chart, so that an exported image says what it shows.
function caption(shown, view, partial) {
  const bands = { std: "± standard deviation", ci: "with the mean's 95% interval", range: "with min to max", none: "" };
  const parts = [view.separate ? `each run, and their ${view.centre} dashed` : `${view.centre} of runs ${bands[view.band]}`];
  if (view.smoothed) parts.push("runs smoothed");
  if (partial) parts.push("thin where runs are missing");
  if (view.logarithmic && shown.some(({ stats }) => stats[view.centre].some((y) => y <= 0))) parts.push("y ≤ 0 hidden");
  return parts.join("  ·  ");
}

function chartLayout(shown, view, traces, height) {
  const [ink, muted, grid, paper] = ["--ink", "--muted", "--rule", "--card"].map(themed);
  const signalsOn = (right) => [...new Set(shown.filter((s) => s.right === right).map((s) => s.curve.signal))];
  const partial = traces.some((trace) => trace.meta.role === "count");
  // The legend names the signals where an axis has too many to.
  const title = (names) => (names.length > 3 ? "" : names.map((name) => plain(shortened(name, 48))).join("<br>"));
  const axis = (...names) => ({
    title: { text: title(names), standoff: 10, font: { size: 13, color: ink } },
    gridcolor: grid,
    linecolor: grid,
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    minexponent: 4,
  });
  // Plotly keeps a zoom for as long as `uirevision` stays the same.
  const yAxis = (right) => ({
    ...axis(...signalsOn(right)),
    exponentformat: "e",
    minexponent: 6,
    separatethousands: true,
    minorloglabels: "complete",
    ...(view.logarithmic ? { tickformat: ",~g" } : {}),
    type: view.logarithmic ? "log" : "linear",
    uirevision: JSON.stringify([view.axis, view.logarithmic, signalsOn(right)]),
  });
  const layout = {
    uirevision: "kept",
    font: { family: themed("--font"), size: 12, color: muted },
    paper_bgcolor: paper,
    plot_bgcolor: paper,
    margin: { l: 60, r: 24, t: 60, b: 44 },
    title: { text: caption(shown, view, partial), font: { size: 12 }, xref: "paper", x: 0, y: 1, yanchor: "top", pad: { t: 10, l: 6 } },
    hovermode: view.separate ? "closest" : "x unified",
    hoverlabel: { bgcolor: paper, bordercolor: grid, font: { color: ink } },
    modebar: { bgcolor: translucent(paper, 0), color: muted, activecolor: ink },
    showlegend: true,
    legend: {
      orientation: "h",
      x: 0,
      y: 1 - 26 / height,
      yref: "container",
      yanchor: "top",
      font: { color: ink },
      tracegroupgap: 0,
      itemdoubleclick: false,
    },
    xaxis: {
      ...axis(AXIS_TITLES.get(view.axis) ?? view.axis),
      type: "linear",
      anchor: partial ? "y3" : "y",
      hoverformat: ",.10~r",
      uirevision: view.axis,
      ...(view.separate ? {} : { spikethickness: 1, spikedash: "solid", spikecolor: muted }),
    },
    yaxis: { ...yAxis(false), domain: [partial ? 0.15 : 0, 1] },
  };
  if (signalsOn(true).length) {
    layout.yaxis2 = { ...yAxis(true), overlaying: "y", side: "right", tickmode: "auto", showgrid: false };
  }
  if (partial) {
    const most = Math.max(...shown.map((series) => series.curve.runs.length));
    layout.yaxis3 = { ...axis("runs"), domain: [0, 0.11], range: [0, most * 1.15], tickvals: [0, most], fixedrange: true };
  }
  return layout;
}

function drawChart(chart, shown, view) {
  const traces = shown.flatMap((series) => seriesTraces(series, view));
  const layers = ["band", "run", "centre", "complete", "count"];
  const rank = new Map(shown.map((series, index) => [series.key, index]));
  for (const trace of traces) trace.legendrank = rank.get(trace.legendgroup);
  traces.sort((a, b) => layers.indexOf(a.meta.role) - layers.indexOf(b.meta.role));
  return Plotly.react(chart, traces, chartLayout(shown, view, traces, chart.clientHeight), CHART_CONFIG);
}
