// These functions fill the lists around the chart.

/** Create a group's row in the list of groups. */
function groupRow({ name, runs }, label, state, actions) {
  const box = element("input", { type: "checkbox", ariaLabel: `Show group ${name}` });
  box.onchange = () => actions.toggle(state.hiddenGroups, name);
  return element(
    "li",
    {},
    element("label", { title: name }, box, element("span", { className: "name" }, ...withLineBreaks(label))),
    element("span", { className: "note" }, counted(runs, "run")),
    colourPicker(name, (colour) => actions.recolourGroup(name, colour)),
  );
}

/** Show the list of groups, and what their names share. */
function showGroups(groups, { labels, shared }, state, actions) {
  byId("shared").textContent = shared ? `all ${shared}` : "";
  const list = byId("groups");
  rebuildIfChanged(list, groups, () => groups.map((group) => groupRow(group, labels.get(group.name), state, actions)));
  groups.forEach(({ name }, index) => {
    const [box, picker] = list.children[index].querySelectorAll("input");
    box.checked = !state.hiddenGroups.has(name);
    picker.value = actions.colourOf(name);
  });
}

/** Create a signal's row in the list of signals. */
function signalRow(signal, actions) {
  const box = element("input", { type: "checkbox", ariaLabel: `Overlay ${signal}` });
  box.onchange = () => actions.toggleSignal(signal);
  const name = element("button", { className: "name", title: signal }, ...withLineBreaks(signal));
  name.onclick = () => actions.showAlone(signal);
  const side = element("button", { className: "side", title: "Use the right y axis" }, "right y");
  side.ariaLabel = `Right axis for ${signal}`;
  side.onclick = () => actions.switchSide(signal);
  return element("li", {}, box, name, side);
}

/** Show the list of the signals that have all the words in the search box. */
function showSignals(signals, state, actions) {
  const list = byId("signals");
  rebuildIfChanged(list, signals, () => signals.map((signal) => signalRow(signal, actions)));
  const words = byId("search").value.toLowerCase().split(/\s+/);
  signals.forEach((signal, index) => {
    const row = list.children[index];
    const [box, , side] = row.children;
    const isShown = state.signals.has(signal);
    row.hidden = !words.every((word) => signal.toLowerCase().includes(word));
    row.classList.toggle("chosen", isShown);
    box.checked = isShown;
    side.ariaPressed = isShown && state.right.has(signal);
  });
  const found = list.querySelectorAll("li:not([hidden])").length;
  byId("signal-count").textContent = found < signals.length ? `${found} of ${signals.length}` : found;
}

/** Return the listed signal that has this very name, or else one that ends in it, or else the first. */
function bestMatch(query) {
  const names = [...byId("signals").querySelectorAll("li:not([hidden]) .name")].map((button) => button.title);
  const lowerQuery = query.toLowerCase();
  return (
    names.find((name) => name === query) ??
    names.find((name) => name.toLowerCase() === lowerQuery) ??
    names.find((name) => name.toLowerCase().endsWith(`/${lowerQuery}`)) ??
    names[0]
  );
}

/** Show the choice of x axes. */
function showAxes(axes, chosen) {
  const names = axes.map((axis) => axis.name);
  rebuildIfChanged(byId("axis"), names, () => names.map((name) => new Option(axisTitle(name), name)));
  byId("axis").value = chosen;
}

/** Show the warnings, if there are any. */
function showWarnings(warnings) {
  const box = byId("warnings");
  box.hidden = warnings.length === 0;
  box.querySelector("summary").textContent = counted(warnings.length, "warning");
  rebuildIfChanged(box.querySelector("ul"), warnings, () => warnings.map((text) => element("li", {}, text)));
}
