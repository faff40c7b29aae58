// The view, kept after the `#` of the page's address, so that a reload or a shared link shows the same.

const CONTROLS = ["centre", "band", "smoothing", "separate", "logarithmic"];
const SETS = { signals: "signal", right: "right", hiddenGroups: "hide", muted: "mute" };
// Each entry is a value and then its key. Anyone can write a link, so a value must match its pattern.
const MAPS = {
  colours: /^(#[0-9a-f]{6}) (.*)$/s,
  better: /^(higher|lower) (.*)$/s,
  zoom: /^([-+.e\d]+_[-+.e\d]+) (.*)$/s,
};
const TEXTS = ["axis", "baseline", "sort"];
const FLAGS = ["chosen", "ascending"]; // until signals are `chosen`, the page follows the main one

const settingOf = (input) => (input.type === "checkbox" ? (input.checked ? "on" : "") : input.value);
const DEFAULT_SETTINGS = new Map(CONTROLS.map((id) => [id, settingOf(byId(id))]));

// Gives the state that the address describes, and sets the controls.
function readLink() {
  const link = new URLSearchParams(location.hash.slice(1)), state = {};
  for (const [name, key] of Object.entries(SETS)) state[name] = new Set(link.getAll(key));
  for (const [name, pattern] of Object.entries(MAPS)) {
    const matches = link.getAll(name).map((entry) => entry.match(pattern));
    state[name] = new Map(matches.filter(Boolean).map(([, value, key]) => [key, value]));
  }
  for (const name of TEXTS) state[name] = link.get(name) ?? "";
  for (const name of FLAGS) state[name] = link.has(name);
  state.chosen ||= state.signals.size > 0;
  for (const [id, usual] of DEFAULT_SETTINGS) {
    const input = byId(id);
    if (input.type === "checkbox") input.checked = link.has(id);
    else input.value = link.get(id) ?? usual;
    if (!input.value) input.value = usual;
  }
  return state;
}

function writeLink(state) {
  const entries = [
    ...Object.entries(SETS).flatMap(([name, key]) => [...state[name]].map((item) => [key, item])),
    ...Object.keys(MAPS).flatMap((name) => [...state[name]].map(([key, value]) => [name, `${value} ${key}`])),
    ...TEXTS.filter((name) => state[name]).map((name) => [name, state[name]]),
    ...FLAGS.filter((name) => state[name]).map((name) => [name, "on"]),
    ...CONTROLS.map((id) => [id, settingOf(byId(id))]).filter(([id, value]) => value !== DEFAULT_SETTINGS.get(id)),
  ];
  const link = new URLSearchParams(entries.filter(([key]) => state.chosen || key !== SETS.signals)).toString();
  try {
    if (link !== location.hash.slice(1)) history.replaceState(null, "", `#${link}`);
  } catch {
    // A sandboxed frame has no address to change, and Safari limits how often one may.
  }
}
