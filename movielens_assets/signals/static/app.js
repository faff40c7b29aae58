// This script holds the page's state, connects its controls, and starts it.
//
// `data` comes from page_data.py, and `state` is what the user has chosen. Every change calls `render`, which
// derives the rest. A *series* is one signal of one group, with its curve, its score, its labels and its style.

// The widest smoothing reaches this share of a signal's x range to each side.
const WIDEST_SMOOTHING = 0.15;

const chart = byId("chart");
const state = readLink();
let data = JSON.parse(byId("data").textContent);
// This is what the last `render` showed, which the event handlers need.
let rendered;

/** Return the key of a series in the state. With a null signal, it is the key of the whole group. */
function seriesKey(group, signal) {
  return JSON.stringify([group, signal]);
}

// These are the changes that the lists and the table can make.
const actions = {
  /** Return a group's colour. */
  colourOf(group) {
    const { colourNumber } = data.groups.find(({ name }) => name === group);
    return state.colours.get(seriesKey(group, null)) ?? numberedColour(colourNumber);
  },
  /** Give one series a colour. */
  recolour(key, colour) {
    state.colours.set(key, colour);
    render();
  },
  /** Give all the shown series of a group a colour. */
  recolourGroup(group, colour) {
    for (const signal of state.signals) state.colours.delete(seriesKey(group, signal));
    actions.recolour(seriesKey(group, null), colour);
  },
  /** Say whether "higher" or "lower" scores win on a signal. */
  setBetter(signal, end) {
    state.better.set(signal, end);
    render();
  },
  /** Sort the table by a column with the best first or, if it is sorted by that column, turn it round. */
  sortBy(key) {
    state.reversed = key === (state.sort || RANKED_COLUMN) && !state.reversed;
    state.sort = key;
    render();
  },
  /** Add an item to one of the state's sets, or remove it if it is there. */
  toggle(set, item) {
    if (set.has(item)) set.delete(item);
    else set.add(item);
    render();
  },
  /** Overlay a signal, or stop showing it. */
  toggleSignal(signal) {
    state.chosen = true;
    actions.toggle(state.signals, signal);
  },
  /** Show this signal and no other. */
  showAlone(signal) {
    for (const set of [state.signals, state.right, state.muted]) set.clear();
    actions.toggleSignal(signal);
  },
  /** Move a signal to the other y axis. One that isn't shown yet appears on the right. */
  switchSide(signal) {
    state.chosen = true;
    if (!state.signals.has(signal)) state.right.delete(signal);
    state.signals.add(signal);
    actions.toggle(state.right, signal);
  },
};

/** Return one radius for all the groups' curves, so that none looks steadier by being smoothed more. */
function smoothingRadius(curves) {
  const xs = curves.map((curve) => curve.summary?.x ?? decodeArray(data.arrays[curve.x]));
  const range = Math.max(...xs.map((x) => x.at(-1))) - Math.min(...xs.map((x) => x[0]));
  return range * WIDEST_SMOOTHING * (byId("smoothing").value / 100) ** 2;
}

/** Name a series by its group, its signal, or both if there are several of each. */
function seriesLabel(groupLabel, signalLabel, groupCount, signalCount) {
  if (signalCount === 1) return groupLabel;
  if (groupCount === 1) return signalLabel;
  return `${groupLabel} · ${signalLabel}`;
}

/**
 * Return a list of series for each chosen signal that a shown group has. The two maps give the labels.
 * A group that diverged before it logged a signal has a series without a `curve`, which is only in the table.
 */
function seriesBySignal(axis, groupLabelOf, signalLabelOf) {
  const lists = [];
  for (const [signal, signalLabel] of signalLabelOf) {
    const scores = axis.scores.filter((score) => score.signal === signal && !state.hiddenGroups.has(score.group));
    if (!scores.length) continue;
    const curves = axis.curves.filter((curve) => curve.signal === signal);
    const radius = smoothingRadius(curves);
    const index = lists.length;
    // With one group, colour is free to tell the signals apart, which dashes can't do on a noisy line.
    const signalColour = groupLabelOf.size === 1 && index > 0 ? numberedColour(index) : null;
    const makeSeries = (score) => {
      const { group } = score;
      const key = seriesKey(group, signal);
      const curve = curves.find((candidate) => candidate.group === group);
      const groupLabel = groupLabelOf.get(group);
      return {
        key,
        group,
        signal,
        score,
        curve,
        stats: curve ? summarise(curve, radius, data) : null,
        colour: state.colours.get(key) ?? signalColour ?? actions.colourOf(group),
        dash: numberedDash(index),
        groupLabel,
        signalLabel,
        label: seriesLabel(groupLabel, signalLabel, groupLabelOf.size, signalLabelOf.size),
        right: state.right.has(signal),
        muted: state.muted.has(key),
      };
    };
    lists.push(scores.map(makeSeries));
  }
  return lists;
}

/** Return how the chart is to be drawn, and forget each zoom whose axis now shows something else. */
function currentView(axisName, shown, sharedLabel) {
  const view = {
    axis: axisName,
    centre: byId("centre").value,
    band: byId("band").value,
    smoothed: byId("smoothing").value > 0,
    separate: byId("separate").checked,
    logarithmic: byId("logarithmic").checked,
    overlaid: state.signals.size > 1,
    shared: sharedLabel,
    zoom: {},
  };
  const keys = zoomKeys(shown, view);
  for (const key of state.zoom.keys()) {
    if (!Object.values(keys).includes(key)) state.zoom.delete(key);
  }
  for (const [name, key] of Object.entries(keys)) view.zoom[name] = state.zoom.get(key);
  return view;
}

/** Return the baseline that the user or else the command chose, or "" to compare with the best. */
function currentBaseline() {
  const baseline = state.baseline ?? data.baseline;
  return data.groups.some(({ name }) => name === baseline) ? baseline : "";
}

/** Return which end of a signal wins: by the user's choice, or else the command's, or else the signal's name. */
function currentBetter({ signal, better }) {
  if (state.better.has(signal)) return state.better.get(signal);
  return data.better && data.headlines.includes(signal) ? data.better : better;
}

/** Say why the chart is empty. */
function emptyMessage(axis) {
  if (!axis.curves.length) return `Waiting for logs with ${state.axis ? axis.name : "signals"}.`;
  if (state.signals.size === 0) return "Choose a signal.";
  return `No shown group has this signal over ${axis.name}.`;
}

/** Show the data as the state says. Return a promise that is resolved when the chart is drawn. */
function render() {
  const axis = data.axes.find(({ name }) => name === state.axis) ?? data.axes[0];
  if (!state.chosen) state.signals = new Set(data.headlines);
  const signals = [...new Set([...axis.curves.map((curve) => curve.signal), ...state.signals])].sort(naturalOrder);
  const groupNames = groupLabels(data.groups.map(({ name }) => name));
  const lists = seriesBySignal(axis, groupNames.labels, signalLabels([...state.signals], signals));
  const shown = keepLeftAxisInUse(lists.flat().filter((series) => series.curve));
  const view = currentView(axis.name, shown, groupNames.shared);
  const baseline = currentBaseline();
  const rankings = lists.map((list) => rankSignal(list, baseline, currentBetter(list[0].score), data.bootstrap));
  rendered = { signals, shown, view, rows: sortRows(rankings, state) };

  writeLink(state);
  showGroups(data.groups, groupNames, state, actions);
  showSignals(signals, state, actions);
  showAxes(data.axes, axis.name);
  showWarnings(axis.warnings);
  showScores(rendered.rows, axis.name, baseline, groupNames.labels, state, actions);
  const radius = Math.max(0, ...shown.map((series) => series.stats.radius));
  byId("window").value = radius ? `±${formatCompact(radius, 2)}` : "off";
  byId("band").disabled = view.separate;
  byId("empty").hidden = shown.length > 0;
  byId("empty").textContent = emptyMessage(axis);
  return drawChart(chart, shown, view);
}

/** Copy the ranges that the user has zoomed to from the chart into the state. */
function recordZoom() {
  for (const [name, key] of Object.entries(zoomKeys(rendered.shown, rendered.view))) {
    const axis = chart.layout[name];
    if (axis?.autorange === false) state.zoom.set(key, axis.range.join("_"));
    else state.zoom.delete(key);
    rendered.view.zoom[name] = state.zoom.get(key);
  }
  writeLink(state);
}

/** Hide or show the curves of the legend entry that was clicked. Returning false stops Plotly's own response. */
function onLegendClick(event) {
  const { keys } = event.data[event.curveNumber].meta;
  const wereAllMuted = keys.every((key) => state.muted.has(key));
  for (const key of keys) {
    if (wereAllMuted) state.muted.delete(key);
    else state.muted.add(key);
  }
  render();
  return false;
}

/** Connect the search box, and the key `/` that leads to it. */
function connectSearch() {
  const search = byId("search");
  search.oninput = () => showSignals(rendered.signals, state, actions);
  search.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    const signal = bestMatch(search.value.trim());
    if (signal) actions.showAlone(signal);
  };
  document.onkeydown = (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.select();
  };
}

/** Connect the other controls, the pointer, and the changes that come from outside the page. */
function connectControls() {
  // The axis's event then bubbles to the form, which renders.
  byId("axis").oninput = () => {
    state.axis = byId("axis").value;
  };
  byId("controls").oninput = render;
  byId("baseline").oninput = () => {
    state.baseline = byId("baseline").value;
    render();
  };
  for (const format of ["png", "svg"]) {
    byId(format).onclick = () => exportChart(rendered.shown, rendered.view, format);
  }
  byId("csv").onclick = () => saveScores(rendered.rows);
  const onPointer = (pointer) => showHover(pointer, chart, rendered.shown, rendered.view);
  for (const type of ["mousemove", "mousedown", "wheel"]) {
    document.addEventListener(type, onPointer, { capture: true, passive: true });
  }
  window.onhashchange = () => {
    Object.assign(state, readLink());
    render();
  };
  matchMedia("(prefers-color-scheme: dark)").onchange = render;
}

/** Draw the page for the first time and, if it is served, start following the logs. */
async function start() {
  connectSearch();
  connectControls();
  await render();
  chart.on("plotly_legendclick", onLegendClick);
  chart.on("plotly_relayout", recordZoom);
  new ResizeObserver(() => Plotly.Plots.resize(chart)).observe(byId("plot"));
  byId("signals").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });

  const { version } = byId("data").dataset;
  if (!version) return;
  watchConnection();
  followLogs(version, (newData) => {
    data = newData;
    return render();
  });
}

start();
