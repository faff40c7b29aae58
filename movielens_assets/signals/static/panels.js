// The lists and the table around the chart. Names from files only ever become text nodes.

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Rebuilds only if `content` changed, so that a live update closes no picker and moves no focus.
function fill(parent, content, build) {
  const signature = JSON.stringify(content);
  if (parent.signature === signature) return;
  parent.signature = signature;
  parent.replaceChildren(...build());
}

function colourPicker(label, onColour) {
  const input = element("input", { type: "color", title: "Change the colour", ariaLabel: `Colour of ${label}` });
  input.oninput = () => onColour(input.value);
  return input;
}

function showGroups(groups, state, actions) {
  const list = byId("groups");
  fill(list, groups, () =>
    groups.map(({ name, runs }) => {
      const box = element("input", { type: "checkbox", ariaLabel: `Show group ${name}` });
      box.onchange = () => actions.toggle(state.hiddenGroups, name);
      return element(
        "li",
        {},
        element("label", { title: name }, box, element("span", { className: "name" }, name)),
        element("span", { className: "note" }, counted(runs, "run")),
        colourPicker(name, (colour) => actions.recolour(name, 0, colour)),
      );
    }),
  );
  groups.forEach(({ name }, index) => {
    const [box, picker] = list.children[index].querySelectorAll("input");
    box.checked = !state.hiddenGroups.has(name);
    picker.value = actions.colourOf(name, 0);
  });
}

function showSignals(signals, state, actions) {
  const list = byId("signals");
  fill(list, signals, () =>
    signals.map((signal) => {
      const box = element("input", { type: "checkbox", ariaLabel: `Overlay ${signal}` });
      box.onchange = () => actions.toggle(state.signals, signal);
      const name = element("button", { className: "name", title: signal }, ...withBreaks(signal));
      name.onclick = () => actions.showAlone(signal);
      const side = element("button", { className: "side", title: "Use the right y axis" }, "right y");
      side.ariaLabel = `Right axis for ${signal}`;
      side.onclick = () => actions.switchSide(signal);
      return element("li", {}, box, name, side);
    }),
  );
  const words = byId("search").value.toLowerCase().split(/\s+/);
  signals.forEach((signal, index) => {
    const row = list.children[index];
    row.hidden = !words.every((word) => signal.toLowerCase().includes(word));
    row.firstChild.checked = row.classList.toggle("chosen", state.signals.has(signal));
    row.lastChild.ariaPressed = state.signals.has(signal) && state.right.has(signal);
  });
  const found = list.querySelectorAll("li:not([hidden])").length;
  byId("signal-count").textContent = found < signals.length ? `${found} of ${signals.length}` : found;
}

const withBreaks = (name) => name.split(/(?<=[/_])/).flatMap((part) => [part, element("wbr")]);

function showAxes(axes, chosen) {
  const names = axes.map((axis) => axis.name);
  fill(byId("axis"), names, () => names.map((name) => new Option(AXIS_TITLES.get(name) ?? name, name)));
  byId("axis").value = chosen;
}

function showWarnings(warnings) {
  const box = byId("warnings");
  box.hidden = !warnings.length;
  box.querySelector("summary").textContent = counted(warnings.length, "warning");
  fill(box.querySelector("ul"), warnings, () => warnings.map((text) => element("li", {}, text)));
}

function showScores(shown, axis, actions) {
  const span = (low, high) => (low === high ? formatNumber(low) : `${formatNumber(low)} to ${formatNumber(high)}`);
  const columns = [
    ["Runs", (score) => String(score.n)],
    ["Mean", (score) => formatNumber(score.mean)],
    ["Std", (score) => formatNumber(score.std)],
    ["95% interval", (score) => span(score.ci_low, score.ci_high)],
    ["Median", (score) => formatNumber(score.median)],
    ["Min", (score) => formatNumber(score.min)],
    ["Max", (score) => formatNumber(score.max)],
    ["Mean of last 10%", (score) => formatNumber(score.tail_mean)],
    [`Ended at (${axis})`, (score) => span(score.first_end, score.last_end)],
  ];
  const { tHead, tBodies } = byId("scores");
  const titles = ["Group", "Signal", ...columns.map(([title]) => title)];
  fill(tHead, titles, () => [element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title)))]);
  fill(tBodies[0], shown.map((series) => [series.key, series.slot]), () =>
    shown.map(({ curve, slot }) => {
      const onColour = (colour) => actions.recolour(curve.group, slot, colour);
      return element(
        "tr",
        {},
        element("td", {}, element("div", {}, colourPicker(`${curve.signal} in ${curve.group}`, onColour), curve.group)),
        element("td", {}, ...withBreaks(curve.signal)),
        ...columns.map(() => element("td")),
      );
    }),
  );
  shown.forEach(({ curve, colour }, index) => {
    const row = tBodies[0].rows[index];
    row.querySelector("input").value = colour;
    columns.forEach(([, text], column) => (row.cells[column + 2].textContent = text(curve.final)));
  });
  byId("finals").hidden = !shown.length;
}
