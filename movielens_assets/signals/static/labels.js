// These functions make short labels for long names. A label keeps what tells its name from the others.

const SHORT_GROUP_NAME = 15;
const SIGNAL_LABEL_LENGTH = 40;
const LONGEST_SIGNAL_PART = 28;

// These are ever finer places to cut a signal's name: after `/` or `,`, before a word, and every 12 characters.
const SIGNAL_CUTS = [/(?<=[/,] ?)(?! )/, /(?<=[/,_ -])(?=\p{L})/u, /(?<=^(?:.{12})+)/su];
// A group's name is cut only where a setting's value ends. In `lr=0.1, clip=2`, that is at the comma. In
// `lr-0.1_batch_size-32`, it is after a number that stands alone, so a name such as `l2_weight` stays whole.
const CUT_AFTER_COMMA = /(?<=, )(?=[^,=]+=)/;
const CUT_AFTER_NUMBER = /(?<=[=_ -][\d.]+(?:e-?\d+)?[/,_ -]+)(?=\p{L})/u;
// A line breaks after a `,` or `·` outside brackets, or else before a bracket, at a space, after `/` or `_`, or anywhere.
const LINE_CUTS = [/(?<=[,·] )(?![^(]*\))/, /(?<= )(?=\()/, /(?<= )/, /(?<=[/_])/, /(?<=.)/su];

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Map each name to its label. A label that is empty, or that another name has too, gives way to the name. */
function labelMap(names, labels) {
  const isUnique = (label) => label !== "" && labels.indexOf(label) === labels.lastIndexOf(label);
  return new Map(names.map((name, i) => [name, isUnique(labels[i]) ? labels[i] : name]));
}

/** Split a signal's name into parts, with a finer cut for each part that is still too long. */
function signalParts(name, [cut, ...finerCuts] = SIGNAL_CUTS) {
  return name.split(cut).flatMap((part) => (part.length > LONGEST_SIGNAL_PART ? signalParts(part, finerCuts) : [part]));
}

/** Shorten a signal's name to its end, and the first part in which it differs from each of `others`. */
function shortenSignal(name, others) {
  const parts = signalParts(name);
  const kept = new Set([parts.length - 1]);
  for (const other of others) {
    const otherParts = signalParts(other);
    const firstDifference = parts.findIndex((part, i) => part !== otherParts[i]);
    if (firstDifference >= 0) kept.add(firstDifference);
  }
  // More parts are added from the end, for as long as they leave room for two ellipses.
  let length = [...kept].reduce((sum, i) => sum + parts[i].length, 0);
  for (let i = parts.length - 1; i >= 0; i--) {
    if (kept.has(i)) continue;
    length += parts[i].length;
    if (length > SIGNAL_LABEL_LENGTH - 2) break;
    kept.add(i);
  }
  const label = parts.map((part, i) => (kept.has(i) ? part : "…")).join("");
  return label.replace(/…+/g, "…");
}

/** Label the shown signals. A label also differs from those of the signals that aren't shown but end alike. */
function signalLabels(shownNames, allNames) {
  const labels = shownNames.map((name) => {
    if (name.length <= SIGNAL_LABEL_LENGTH) return name;
    const ending = signalParts(name).at(-1);
    const others = allNames.filter((other) => other !== name && (shownNames.includes(other) || other.endsWith(ending)));
    return shortenSignal(name, others);
  });
  return labelMap(shownNames, labels);
}

/** Remove the separators from the end of a text. */
function trimSeparators(text) {
  return text.replace(/[/,_ -]+$/, "");
}

/** Split a group's name into parts that each hold whole settings with their values. */
function groupParts(name) {
  const isFromGroupBy = /^[^=]+=[^=]*(, [^,=]+=[^=]*)*$/.test(name);
  return name.split(isFromGroupBy ? CUT_AFTER_COMMA : CUT_AFTER_NUMBER);
}

/** Label the groups. The result's `shared` holds the settings that are left out because all groups have them. */
function groupLabels(names) {
  const unshortened = { labels: labelMap(names, names), shared: "" };
  if (names.length < 2 || names.every((name) => name.length <= SHORT_GROUP_NAME)) return unshortened;

  const partsOfNames = names.map(groupParts);
  const isShared = (part, position) =>
    partsOfNames.every((parts) => trimSeparators(parts[position] ?? "") === trimSeparators(part));
  const labels = partsOfNames.map((parts) => trimSeparators(parts.filter((part, i) => !isShared(part, i)).join("")));
  if (labels.includes("")) return unshortened;
  return { labels: labelMap(names, labels), shared: trimSeparators(partsOfNames[0].filter(isShared).join("")) };
}

/** Break a text into lines of at most `width` pixels in a CSS font, at the best places that it offers. */
function wrapText(text, width, font) {
  const context = element("canvas").getContext("2d");
  context.font = font;
  const fits = (line) => context.measureText(line.trimEnd()).width <= width;
  const splitToFit = (piece, [cut, ...finerCuts]) =>
    fits(piece) || !cut ? [piece] : piece.split(cut).flatMap((part) => splitToFit(part, finerCuts));

  const lines = [""];
  for (const piece of splitToFit(text, LINE_CUTS)) {
    if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
    else lines.push(piece);
  }
  return lines;
}
