// The page's state, its controls, and live updates.

const PALETTE = [
  "#2f6fde", "#e8710a", "#12a071", "#d6336c", "#8a5cd6", "#0fa3c2", "#b8960c", "#8c5a3c", "#6b7a90", "#e04fd0",
  "#6aa312", "#c92a2a", "#4553b8", "#f2b134", "#147d6f", "#f58fb0", "#7b2fbe", "#7cc4f5", "#7d7a1e", "#c9a27e",
  "#a62a5e", "#5fd6b0", "#b9a5f5", "#b5cc3a",
];
const DASHES = ["solid", "7px,4px", "2px,3px", "10px,3px,2px,3px", "15px,5px", "10px,3px,2px,3px,2px,3px"];
const WIDEST_SMOOTHING = 0.15; // of the signal's x range, to each side
const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 2500;

const chart = byId("chart");
let data = JSON.parse(byId("data").textContent);
const state = readLink();
let drawn; // the series, view and scores of the last render
const groupNumbers = new Map(); // by first sight, so that a new group takes no other's colour

// Beyond the palette, turning by the golden angle never comes back to a hue.
function numberedColour(index) {
  const channel = (shift) => Math.round(135 + 85 * Math.cos(index * 2.39996 + shift)).toString(16);
  return PALETTE[index] ?? `#${[0, 2.094, 4.189].map(channel).join("")}`;
}

const dashOf = (index) => DASHES[index] ?? `${2 * index - 8}px,${index - 2}px`;
const keyOf = (group, signal) => JSON.stringify([group, signal]);

const actions = {
  colourOf(group) {
    return state.colours.get(keyOf(group, null)) ?? numberedColour(groupNumbers.get(group));
  },
  recolour(key, colour) {
    state.colours.set(key, colour);
    render();
  },
  recolourGroup(group, colour) {
    for (const signal of state.signals) state.colours.delete(keyOf(group, signal));
    actions.recolour(keyOf(group, null), colour);
  },
  setBetter(signal, end) {
    state.better.set(signal, end);
    render();
  },
  // The first click puts the best first.
  sortBy(key) {
    const lowerWins = drawn.scores[0].better === "lower" && !["n", "probability", "last_end"].includes(key);
    state.ascending = state.sort === key ? !state.ascending : lowerWins || ["group", "signal", "std"].includes(key);
    state.sort = key;
    render();
  },
  toggle(set, item) {
    state.chosen ||= set === state.signals || set === state.right;
    if (!set.delete(item)) set.add(item);
    render();
  },
  showAlone(signal) {
    for (const set of [state.signals, state.right, state.muted]) set.clear();
    actions.toggle(state.signals, signal);
  },
  switchSide(signal) {
    if (!state.signals.has(signal)) state.right.delete(signal);
    state.signals.add(signal);
    actions.toggle(state.right, signal);
  },
};

// One width for all groups, so that none looks steadier than another by being smoothed more.
function smoothingReach(curves) {
  const xs = curves.map((curve) => curve.summary?.x ?? decodeArray(data.arrays[curve.x]));
  const range = Math.max(...xs.map((x) => x.at(-1))) - Math.min(...xs.map((x) => x[0]));
  return range * WIDEST_SMOOTHING * (byId("smoothing").value / 100) ** 2;
}

function shownSeries(axis, groups, signals) {
  const shown = [];
  for (const [signal, signalLabel] of signals) {
    const curves = axis.curves.filter((curve) => curve.signal === signal);
    const reach = smoothingReach(curves);
    const index = new Set(shown.map((series) => series.curve.signal)).size;
    // With one group, colour is free to tell signals apart too, which dashes can't on a noisy line.
    const signalColour = groups.size === 1 && index ? numberedColour(index) : null;
    for (const curve of curves.filter(({ group }) => !state.hiddenGroups.has(group))) {
      const key = keyOf(curve.group, signal), groupLabel = groups.get(curve.group);
      shown.push({
        key,
        curve,
        stats: summarise(curve, reach, data),
        colour: state.colours.get(key) ?? signalColour ?? actions.colourOf(curve.group),
        dash: dashOf(index),
        groupLabel,
        signalLabel,
        label: signals.size === 1 ? groupLabel : groups.size === 1 ? signalLabel : `${groupLabel} · ${signalLabel}`,
        right: state.right.has(signal),
        muted: state.muted.has(key),
      });
    }
  }
  // A right axis needs a left one to overlay.
  if (shown.every((series) => series.right)) for (const series of shown) series.right = false;
  return shown;
}

function render() {
  const axis = data.axes.find(({ name }) => name === state.axis) ?? data.axes[0];
  if (!state.chosen) state.signals = new Set(data.headlines);
  for (const { name } of data.groups) if (!groupNumbers.has(name)) groupNumbers.set(name, groupNumbers.size);
  const signals = [...new Set([...axis.curves.map((curve) => curve.signal), ...state.signals])].sort(naturalOrder);
  const names = groupLabels(data.groups.map(({ name }) => name));
  const shown = shownSeries(axis, names.labels, signalLabels([...state.signals], signals));
  const view = {
    axis: axis.name,
    centre: byId("centre").value,
    band: byId("band").value,
    smoothed: byId("smoothing").value > 0,
    separate: byId("separate").checked,
    logarithmic: byId("logarithmic").checked,
    overlaid: state.signals.size > 1,
    shared: names.shared,
  };
  const zooms = Object.entries(zoomKeys(shown, view));
  for (const key of state.zoom.keys()) if (!zooms.some(([, own]) => own === key)) state.zoom.delete(key);
  view.zoom = Object.fromEntries(zooms.map(([name, key]) => [name, state.zoom.get(key)]));
  drawn = { shown, view, scores: sortRows(scoreRows(shown, state, data.arrays), state) };
  writeLink(state);
  showGroups(data.groups, names, state, actions);
  showSignals(signals, state, actions);
  showAxes(data.axes, axis.name);
  showWarnings(axis.warnings);
  showScores(drawn.scores, axis.name, names.labels, state, actions);
  const reach = Math.max(0, ...shown.map((series) => series.stats.reach));
  byId("window").value = reach ? `±${reach.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 2 })}` : "off";
  byId("band").disabled = view.separate;
  byId("empty").hidden = shown.length > 0;
  const lacking = state.signals.size ? `No shown group has this signal over ${axis.name}.` : "Choose a signal.";
  byId("empty").textContent = axis.curves.length ? lacking : `Waiting for logs with ${state.axis ? axis.name : "signals"}.`;
  return drawChart(chart, shown, view);
}

function noteZoom() {
  for (const [name, key] of Object.entries(zoomKeys(drawn.shown, drawn.view))) {
    const axis = chart.layout[name];
    if (axis?.autorange === false) state.zoom.set(key, axis.range.join("_"));
    else state.zoom.delete(key);
    drawn.view.zoom[name] = state.zoom.get(key);
  }
  writeLink(state);
}

async function pause() {
  do await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  while (document.hidden);
}

// A suspended server accepts a request and never answers it.
async function watchServer() {
  const status = byId("live");
  for (;;) {
    const reply = await fetch("alive", { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) }).catch(() => null);
    status.textContent = status.className = reply?.ok ? "live" : "disconnected";
    status.hidden = false;
    await pause();
  }
}

async function follow(version) {
  watchServer();
  for (;;) {
    const reply = await fetch(`data?${version}`).then((response) => response.json()).catch(() => null);
    // Redrawing in the middle of a drag would lose the zoom being made.
    if (reply?.data && !document.querySelector(".dragcover")) {
      ({ data, version } = reply);
      await render();
    }
    await pause();
  }
}

byId("axis").oninput = () => (state.axis = byId("axis").value);
byId("controls").oninput = render;
byId("search").oninput = () => showSignals(JSON.parse(byId("signals").signature), state, actions);
byId("search").onkeydown = ({ key }) => {
  const signal = key === "Enter" && bestMatch(byId("search").value.trim());
  if (signal) actions.showAlone(signal);
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").select();
};
for (const format of ["png", "svg"]) byId(format).onclick = () => exportChart(drawn.shown, drawn.view, format);
byId("csv").onclick = () => saveScores(drawn.scores);
byId("baseline").oninput = () => {
  state.baseline = byId("baseline").value;
  render();
};
for (const type of ["mousemove", "mousedown", "wheel"]) {
  document.addEventListener(type, (pointer) => showHover(pointer, chart, drawn.shown, drawn.view), { capture: true, passive: true });
}
onhashchange = () => {
  Object.assign(state, readLink());
  render();
};
matchMedia("(prefers-color-scheme: dark)").onchange = render;

render().then(() => {
  chart.on("plotly_legendclick", (event) => {
    const { keys } = event.data[event.curveNumber].meta, mute = !keys.every((key) => state.muted.has(key));
    for (const key of keys) state.muted[mute ? "add" : "delete"](key);
    render();
    return false;
  });
  chart.on("plotly_relayout", noteZoom);
  new ResizeObserver(() => Plotly.Plots.resize(chart)).observe(byId("figure"));
  byId("signals").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  if (byId("data").dataset.version) follow(byId("data").dataset.version);
});
