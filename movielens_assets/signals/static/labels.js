// Short labels for long names. A label keeps the parts that tell its name from the others.

const GROUP_LABEL_LENGTH = 30;
const SIGNAL_LABEL_LENGTH = 40;

// Ever finer places to cut a name. A word's end is before a letter, so `lr_0.1` and `lr-0.1` stay whole.
const CUTS = [/(?<=[/,] ?)(?! )/, /(?<=[/,_ -])(?=\p{L})/u, /(?<=^(?:.{12})+)/su];
const LONGEST_PART = 28;

function partsOf(name, [cut, ...finer]) {
  return name.split(cut).flatMap((part) => (part.length > LONGEST_PART ? partsOf(part, finer) : [part]));
}

const bare = (text) => text.replace(/[/,_ -]+$/, "");

// The positions at which `own` first departs from each other name.
function departures(own, all) {
  return new Set(all.filter((other) => other !== own).map((other) => own.findIndex((part, i) => part !== other[i])));
}

// Adds the parts at `wished`, in that order, to those that are `kept`, for as long as they fit.
function keepWhatFits(parts, kept, wished, most) {
  let length = [...kept].reduce((sum, i) => sum + (parts[i]?.length ?? 0), 0);
  for (const i of wished.filter((i) => !kept.has(i))) {
    if ((length += parts[i].length) > most) break;
    kept.add(i);
  }
  return kept;
}

// A label that is empty or not its name's alone gives way to the name.
function labelMap(names, labels) {
  const isOwn = (label) => label && labels.indexOf(label) === labels.lastIndexOf(label);
  return new Map(names.map((name, i) => [name, isOwn(labels[i]) ? labels[i] : name]));
}

// A label must also differ from those of the signals that aren't shown but end alike.
function signalLabels(names, everyName) {
  const labels = names.map((name) => {
    if (name.length <= SIGNAL_LABEL_LENGTH) return name;
    const parts = partsOf(name, CUTS);
    const others = everyName.filter((other) => other !== name && (names.includes(other) || other.endsWith(parts.at(-1))));
    const needed = departures(parts, others.map((other) => partsOf(other, CUTS))).add(parts.length - 1);
    const kept = keepWhatFits(parts, needed, [...parts.keys()].reverse(), SIGNAL_LABEL_LENGTH - 2);
    return parts.map((part, i) => (kept.has(i) ? part : "…")).join("").replace(/…+/g, "…");
  });
  return labelMap(names, labels);
}

// `shared` is what the labels leave out because every name has it.
function groupLabels(names) {
  if (names.length < 2 || names.every((name) => name.length <= GROUP_LABEL_LENGTH / 2)) {
    return { labels: labelMap(names, names), shared: "" };
  }
  const all = names.map((name) => partsOf(name, name.includes("=") ? CUTS : CUTS.slice(1)));
  const isShared = (part) => all.every((parts) => parts.some((other) => bare(other) === bare(part)));
  const labels = all.map((parts) => {
    const differing = [...parts.keys()].filter((i) => !isShared(parts[i]));
    const needed = new Set(differing.filter((i) => departures(parts, all).has(i)));
    const kept = keepWhatFits(parts, needed, differing, GROUP_LABEL_LENGTH);
    return bare(parts.filter((_, i) => kept.has(i)).join("")) + (kept.size < differing.length ? "…" : "");
  });
  return { labels: labelMap(names, labels), shared: bare(all[0].filter(isShared).join("")) };
}
