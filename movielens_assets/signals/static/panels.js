// The lists around the chart. Names from files only ever become text nodes.

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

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

function lineSample({ colour, dash }) {
  const sample = byId("sample").content.firstElementChild.cloneNode(true);
  Object.assign(sample.style, { stroke: colour, strokeDasharray: dash === "solid" ? "none" : dash });
  return sample;
}

function showGroups(groups, { labels, shared }, state, actions) {
  byId("shared").textContent = shared && `all ${shared}`;
  const list = byId("groups");
  fill(list, groups, () =>
    groups.map(({ name, runs }) => {
      const box = element("input", { type: "checkbox", ariaLabel: `Show group ${name}` });
      box.onchange = () => actions.toggle(state.hiddenGroups, name);
      return element(
        "li",
        {},
        element("label", { title: name }, box, element("span", { className: "name" }, ...withBreaks(labels.get(name)))),
        element("span", { className: "note" }, counted(runs, "run")),
        colourPicker(name, (colour) => actions.recolourGroup(name, colour)),
      );
    }),
  );
  groups.forEach(({ name }, index) => {
    const [box, picker] = list.children[index].querySelectorAll("input");
    box.checked = !state.hiddenGroups.has(name);
    picker.value = actions.colourOf(name);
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

// What Enter picks: the signal of that very name, then one that ends in it, then the first that is listed.
function bestMatch(query) {
  const names = [...byId("signals").querySelectorAll("li:not([hidden]) .name")].map((name) => name.title);
  const lower = query.toLowerCase();
  const tests = [(n) => n === query, (n) => n.toLowerCase() === lower, (n) => n.toLowerCase().endsWith(`/${lower}`)];
  return tests.map((test) => names.find(test)).find(Boolean) ?? names[0];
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
