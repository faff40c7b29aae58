// These functions lay out the chart, draw it, and export it as an image.

const CHART_CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  doubleClick: "autosize",
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "autoScale2d"]],
};
const BAND_CAPTIONS = { std: " ± standard deviation", ci: " with the mean's 95% interval", range: " with min to max", none: "" };
// A legend with more entries than this stands beside the plot, which then keeps its height.
const MOST_ENTRIES_ON_TOP = 4;
const MOST_SIGNALS_IN_TITLE = 3;
const EXPORT_WIDTH = 1200;
const EXPORT_HEIGHT = 560;
const LEGEND_LINE_HEIGHT = 19;
const CAPTION_LINE_HEIGHT = 16;
const CAPTION_PADDING = 12;

/** Return the title of an x axis. */
function axisTitle(axis) {
  return axis === "time" ? "wall-clock time (s)" : axis;
}

/** Tell whether some curve has a stretch that not all of its runs reach. */
function hasMissingRuns(shown) {
  return shown.some(({ curve, stats }) => stats.n.some((n) => n < curve.runs.length));
}

/** Describe what the lines and bands show. */
function captionText(shown, view) {
  const parts = view.shared ? [view.shared] : [];
  const centre = `${view.centre} of ${commonRunCount(shown) || "runs"}`;
  if (view.separate) parts.push(`each run, and the ${centre} ${view.overlaid ? "in bold" : "dashed"}`);
  else parts.push(centre + BAND_CAPTIONS[view.band]);
  if (view.smoothed) parts.push("runs smoothed");
  if (hasMissingRuns(shown)) parts.push("thin where runs are missing");
  const hasNonPositive = shown.some(({ stats }) => stats[view.centre].some((y) => y <= 0));
  if (view.logarithmic && hasNonPositive) parts.push("y ≤ 0 hidden");
  return parts.join(" · ");
}

/** List the distinct values of a property among the series on the right y axis, or on the left one. */
function valuesOnSide(shown, right, property) {
  return [...new Set(shown.filter((series) => series.right === right).map((series) => series[property]))];
}

/** Return a key for each of Plotly's axes that says what it shows. A zoom lasts for as long as its key does. */
function zoomKeys(shown, view) {
  const content = (right) => JSON.stringify([view.axis, view.logarithmic, ...valuesOnSide(shown, right, "signal")]);
  return { xaxis: `x ${view.axis}`, yaxis: `y ${content(false)}`, yaxis2: `y2 ${content(true)}` };
}

/** Return the layout that all axes share. `zoom` is a range such as "0_100", or undefined for the whole. */
function axisLayout(titleLines, zoom, theme) {
  const text = titleLines.map(escapeForPlotly).join("<br>");
  const layout = {
    title: { text, standoff: 10, font: { size: 13, color: theme.ink } },
    gridcolor: theme.grid,
    linecolor: theme.grid,
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    minexponent: 4,
    autorange: !zoom,
  };
  if (zoom) layout.range = zoom.split("_").map(Number);
  return layout;
}

/** Return the layout of a y axis. If it has too many signals to name, the legend names them. */
function yAxisLayout(signalNames, zoom, view, theme) {
  const titleLines = signalNames.length > MOST_SIGNALS_IN_TITLE ? [`value of ${signalNames.length} signals`] : signalNames;
  const layout = {
    ...axisLayout(titleLines, zoom, theme),
    type: view.logarithmic ? "log" : "linear",
    exponentformat: "e",
    minexponent: 6,
    separatethousands: true,
    minorloglabels: "complete",
  };
  if (view.logarithmic) layout.tickformat = ",~g";
  return layout;
}

/** Return the layout of the legend. Beside the plot, it gets a margin of its own, outside the right axis. */
function legendLayout(isBeside, view, theme) {
  const position = isBeside
    ? { xref: "container", x: 0.995, xanchor: "right", y: 1, yanchor: "top" }
    : { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" };
  return {
    ...position,
    font: { color: theme.ink, size: isBeside ? 11 : 12 },
    itemwidth: view.overlaid ? 36 : 30,
    itemdoubleclick: false,
  };
}

/** Return Plotly's layout of the chart. */
function chartLayout(shown, view, theme, isLegendBeside) {
  const hasRunStrip = hasMissingRuns(shown);
  const layout = {
    font: { family: cssVariable("--font"), size: 12, color: theme.muted },
    paper_bgcolor: theme.paper,
    plot_bgcolor: theme.paper,
    margin: { l: 60, r: 24, t: isLegendBeside ? 8 : 32, b: 44 },
    hovermode: view.separate ? "closest" : false,
    hoverlabel: { bgcolor: theme.paper, bordercolor: theme.grid, font: { color: theme.ink } },
    modebar: { bgcolor: translucent(theme.paper, 0), color: theme.muted, activecolor: theme.ink, uirevision: "kept" },
    showlegend: true,
    legend: legendLayout(isLegendBeside, view, theme),
    xaxis: {
      ...axisLayout([axisTitle(view.axis)], view.zoom.xaxis, theme),
      type: "linear",
      anchor: hasRunStrip ? "y3" : "y",
      hoverformat: ",.10~r",
    },
    yaxis: {
      ...yAxisLayout(valuesOnSide(shown, false, "signalLabel"), view.zoom.yaxis, view, theme),
      domain: [hasRunStrip ? 0.12 : 0, 1],
    },
  };
  const rightSignals = valuesOnSide(shown, true, "signalLabel");
  if (rightSignals.length) {
    layout.yaxis2 = {
      ...yAxisLayout(rightSignals, view.zoom.yaxis2, view, theme),
      overlaying: "y",
      side: "right",
      tickmode: "auto",
      showgrid: false,
    };
  }
  if (hasRunStrip) {
    const mostRuns = Math.max(...shown.map(({ curve }) => curve.runs.length));
    layout.yaxis3 = {
      ...axisLayout(["runs"], `0_${mostRuns * 1.15}`, theme),
      domain: [0, 0.08],
      tickvals: [0, mostRuns],
      fixedrange: true,
    };
  }
  return layout;
}

/** Draw the chart and its caption on the page. Return a promise that is resolved when it is drawn. */
function drawChart(chart, shown, view) {
  const theme = screenTheme();
  const legend = legendTraces(shown, theme.ink);
  const layout = chartLayout(shown, view, theme, legend.length > MOST_ENTRIES_ON_TOP);
  byId("caption").textContent = captionText(shown, view);
  return Plotly.react(chart, { data: [...curveTraces(shown, view), ...legend], layout, config: CHART_CONFIG });
}

/** Move the series to the left axis if all are on the right one, which needs a left one to overlay. */
function keepLeftAxisInUse(shown) {
  if (shown.some((series) => !series.right)) return shown;
  return shown.map((series) => ({ ...series, right: false }));
}

/**
 * Save the chart as a "png" or "svg" image for a paper. It is light whatever the screen's theme, and has no
 * hidden curves. The caption has the top margin to itself, and the whole legend stands beside the plot.
 */
function exportChart(shown, view, format) {
  const visible = shown.filter((series) => !series.muted);
  const zoom = { ...view.zoom };
  if (visible.every((series) => series.right)) zoom.yaxis = zoom.yaxis2;
  const drawn = keepLeftAxisInUse(visible);
  const legend = legendTraces(drawn, EXPORT_THEME.ink);
  const layout = chartLayout(drawn, { ...view, zoom }, EXPORT_THEME, true);

  const captionWidth = EXPORT_WIDTH - 4 * CAPTION_PADDING;
  const captionLines = wrapText(captionText(drawn, view), captionWidth, `12px ${cssVariable("--font")}`);
  layout.margin.t = captionLines.length * CAPTION_LINE_HEIGHT + 2 * CAPTION_PADDING;
  const legendLines = legend.reduce((sum, entry) => sum + entry.meta.lines, 0);
  const height = layout.margin.t + Math.max(EXPORT_HEIGHT, legendLines * LEGEND_LINE_HEIGHT + 120) - 40;
  layout.title = {
    text: captionLines.map(escapeForPlotly).join("<br>"),
    font: { size: 12 },
    x: CAPTION_PADDING / EXPORT_WIDTH,
    // This is the baseline of the first line, as a share of the height.
    y: 1 - (2 * CAPTION_PADDING) / height,
    yanchor: "bottom",
  };
  const options = { format, filename: "signals", width: EXPORT_WIDTH, height, scale: format === "png" ? 2 : 1 };
  return Plotly.downloadImage({ data: [...curveTraces(drawn, view), ...legend], layout }, options);
}
