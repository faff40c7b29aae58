// These functions format numbers.

const USUAL_DIGITS = 4;
// Scores that agree in this many digits differ only by rounding.
const SCORE_DIGITS = 12;
// Most curves are stored as float32, which holds no more than this.
const CURVE_DIGITS = 7;

/** Format a number to `digits` significant digits, without rounding its whole part. A missing one is a dash. */
function formatNumber(value, digits = USUAL_DIGITS) {
  if (!Number.isFinite(value)) return "–";
  if (value === 0) return "0";
  const size = Math.abs(value);
  if (size < 1e-3 || size >= 1e12) return value.toExponential(digits - 1);
  if (size >= 10 ** (digits - 1)) return value.toLocaleString("en-US", { maximumFractionDigits: 0 });
  return value.toLocaleString("en-US", { maximumSignificantDigits: digits });
}

/** Return the fewest digits, from the usual number to `mostDigits`, with which different values look different. */
function digitsToTellApart(values, mostDigits) {
  const countDistinct = (digits) => new Set(values.map((value) => formatNumber(value, digits))).size;
  const distinct = countDistinct(mostDigits);
  let digits = USUAL_DIGITS;
  while (countDistinct(digits) < distinct) digits++;
  return digits;
}

/** Format a number briefly, as in "30.3K". */
function formatCompact(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

/** Format an x value. A whole number, such as a step, keeps every digit. */
function formatX(x) {
  return x.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(x) ? 21 : CURVE_DIGITS });
}

/** Put a count before a noun, as in "1 run" and "5 runs". */
function counted(count, noun) {
  return count === 1 ? `1 ${noun}` : `${count} ${noun}s`;
}
