// The page's state, its controls, and live updates.

const PALETTE = [
  "#2f6fde", "#e8710a", "#12a071", "#d6336c", "#8a5cd6", "#0fa3c2", "#b8960c", "#8c5a3c", "#6b7a90", "#e04fd0",
  "#6aa312", "#c92a2a",
];
const WIDEST_SMOOTHING = 0.15; // of the signal's x range, to each side
const POLL_MILLISECONDS = 1000;

const chart = byId("chart");
let data = JSON.parse(byId("data").textContent);
const state = {
  axis: data.axes[0].name,
  signals: new Set(data.headlines),
  right: new Set(),
  hiddenGroups: new Set(),
  muted: new Set(),
  colours: new Map(),
};

// Turning by the golden angle never comes back to a hue.
function furtherColour(index) {
  const channel = (shift) => Math.round(135 + 85 * Math.cos(index * 2.39996 + shift)).toString(16);
  return `#${[0, 2.094, 4.189].map(channel).join("")}`;
}

// A group's first shown signal has slot 0, so a group keeps its colour from one signal to the next.
const actions = {
  colourOf(group, slot) {
    const index = slot * data.groups.length + data.groups.findIndex(({ name }) => name === group);
    return state.colours.get(`${slot} ${group}`) ?? PALETTE[index] ?? furtherColour(index);
  },
  recolour(group, slot, colour) {
    state.colours.set(`${slot} ${group}`, colour);
    render();
  },
  toggle(set, item) {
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

function shownSeries(axis) {
  const slots = new Map();
  const shown = [];
  for (const signal of state.signals) {
    const curves = axis.curves.filter((curve) => curve.signal === signal);
    const reach = smoothingReach(curves);
    for (const curve of curves.filter(({ group }) => !state.hiddenGroups.has(group))) {
      const key = JSON.stringify([curve.group, signal]), slot = slots.get(curve.group) ?? 0;
      slots.set(curve.group, slot + 1);
      shown.push({
        key,
        slot,
        curve,
        stats: summarise(curve, reach, data),
        colour: actions.colourOf(curve.group, slot),
        label: state.signals.size === 1 ? curve.group : data.groups.length === 1 ? signal : `${curve.group} · ${signal}`,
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
  const order = new Intl.Collator("en", { numeric: true }).compare;
  const signals = [...new Set([...axis.curves.map((curve) => curve.signal), ...state.signals])].sort(order);
  const shown = shownSeries(axis);
  const view = {
    axis: axis.name,
    centre: byId("centre").value,
    band: byId("band").value,
    smoothed: byId("smoothing").value > 0,
    separate: byId("separate").checked,
    logarithmic: byId("logarithmic").checked,
  };
  showGroups(data.groups, state, actions);
  showSignals(signals, state, actions);
  showAxes(data.axes, axis.name);
  showWarnings(axis.warnings);
  showScores(shown, axis.name, actions);
  const reach = Math.max(0, ...shown.map((series) => series.stats.reach));
  byId("window").value = reach ? `±${reach.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 2 })}` : "off";
  byId("band").disabled = view.separate;
  byId("empty").hidden = shown.length > 0;
  byId("empty").textContent = state.signals.size ? `No shown group has this signal over ${axis.name}.` : "Choose a signal.";
  return drawChart(chart, shown, view);
}

async function follow(version) {
  const status = byId("live");
  status.hidden = false;
  for (;;) {
    const reply = await fetch(`data?${version}`).then((response) => response.json()).catch(() => null);
    status.textContent = status.className = reply ? "live" : "disconnected";
    // Redrawing in the middle of a drag would lose the zoom being made.
    if (reply?.data && !document.querySelector(".dragcover")) {
      ({ data, version } = reply);
      await render();
    }
    do await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    while (document.hidden);
  }
}

byId("axis").oninput = () => (state.axis = byId("axis").value);
byId("controls").oninput = render;
byId("search").oninput = () => showSignals(JSON.parse(byId("signals").signature), state, actions);
byId("search").onkeydown = ({ key }) => {
  if (key === "Enter") byId("signals").querySelector("li:not([hidden]) .name")?.click();
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").select();
};
for (const format of ["png", "svg"]) {
  byId(format).onclick = () => {
    const { clientWidth: width, clientHeight: height } = chart;
    Plotly.downloadImage(chart, { format, filename: "signals", width, height, scale: format === "png" ? 2 : 1 });
  };
}
matchMedia("(prefers-color-scheme: dark)").onchange = render;

render().then(() => {
  chart.on("plotly_legendclick", (event) => {
    actions.toggle(state.muted, event.data[event.curveNumber].legendgroup);
    return false;
  });
  new ResizeObserver(() => Plotly.Plots.resize(chart)).observe(byId("figure"));
  byId("signals").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  if (byId("data").dataset.version) follow(byId("data").dataset.version);
});
