// These functions keep the view after the `#` of the page's address, so that a reload or a link shows the same.

// These are the ids of the inputs whose values are kept.
const LINK_CONTROLS = ["centre", "band", "smoothing", "separate", "logarithmic"];
// This gives the link's key for each set in the state.
const LINK_SETS = { signals: "signal", right: "right", hiddenGroups: "hide", muted: "mute" };
// An entry of a map is its value and then its key. Anyone can write a link, so a value must match its pattern.
const LINK_MAPS = {
  colours: /^(#[0-9a-f]{6}) (.*)$/s,
  better: /^(higher|lower) (.*)$/s,
  zoom: /^([-+.e\d]+_[-+.e\d]+) (.*)$/s,
};
// Each of these is null until the user chooses one.
const LINK_TEXTS = ["axis", "baseline", "sort"];
// Until the user has `chosen` signals, the page shows those that the command ranked on.
const LINK_FLAGS = ["chosen", "reversed"];
const DEFAULT_CONTROL_VALUES = new Map(LINK_CONTROLS.map((id) => [id, controlValue(byId(id))]));

/** Return an input's value as text. */
function controlValue(input) {
  if (input.type === "checkbox") return input.checked ? "on" : "";
  return input.value;
}

/** Set the controls as the link says. A value that a control doesn't offer gives way to its default. */
function setControls(link) {
  for (const [id, defaultValue] of DEFAULT_CONTROL_VALUES) {
    const input = byId(id);
    if (input.type === "checkbox") {
      input.checked = link.has(id);
      continue;
    }
    input.value = link.get(id) ?? defaultValue;
    if (!input.value) input.value = defaultValue;
  }
}

/** Set the controls from the page's address, and return the state that it describes. */
function readLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  setControls(link);
  const state = {};
  for (const [name, key] of Object.entries(LINK_SETS)) state[name] = new Set(link.getAll(key));
  for (const [name, pattern] of Object.entries(LINK_MAPS)) {
    state[name] = new Map();
    for (const entry of link.getAll(name)) {
      const match = entry.match(pattern);
      if (match) state[name].set(match[2], match[1]);
    }
  }
  for (const name of LINK_TEXTS) state[name] = link.get(name);
  for (const name of LINK_FLAGS) state[name] = link.has(name);
  if (state.signals.size > 0) state.chosen = true;
  return state;
}

/** Write the state and the controls into the page's address. Whatever has its default is left out. */
function writeLink(state) {
  const link = new URLSearchParams();
  for (const [name, key] of Object.entries(LINK_SETS)) {
    for (const item of state[name]) link.append(key, item);
  }
  if (!state.chosen) link.delete(LINK_SETS.signals);
  for (const name of Object.keys(LINK_MAPS)) {
    for (const [key, value] of state[name]) link.append(name, `${value} ${key}`);
  }
  for (const name of LINK_TEXTS) {
    if (state[name] !== null) link.append(name, state[name]);
  }
  for (const name of LINK_FLAGS) {
    if (state[name]) link.append(name, "on");
  }
  for (const [id, defaultValue] of DEFAULT_CONTROL_VALUES) {
    const value = controlValue(byId(id));
    if (value !== defaultValue) link.append(id, value);
  }
  if (link.toString() === location.hash.slice(1)) return;
  try {
    history.replaceState(null, "", `#${link}`);
  } catch {
    // A sandboxed frame has no address to change, and Safari limits how often a page may change it.
  }
}
