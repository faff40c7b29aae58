// Smoothing and statistics over runs. Arrays hold NaN outside what a run logged.
"use strict";

function decodeArray(text) {
  const binary = atob(text.slice(1));
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return text[0] === "d" ? new Float64Array(bytes.buffer) : new Float32Array(bytes.buffer);
}

function splitRuns(flat, points) {
  return Array.from({ length: flat.length / points }, (_, run) => flat.subarray(run * points, (run + 1) * points));
}

// Fits a line to the points within `reach` of each x, the nearer ones weighing more. A moving average would
// drag the ends of a rising curve towards its middle; a fitted line doesn't, and a constant stays constant.
function smooth(x, y, reach) {
  const smoothed = Float64Array.from(y);
  const logged = [];
  for (let i = 0; i < y.length; i++) if (!Number.isNaN(y[i])) logged.push(i);
  const xs = Float64Array.from(logged, (i) => x[i]);
  const ys = Float64Array.from(logged, (i) => y[i]);
  const scale = 1 / reach;
  for (let i = 0, from = 0, to = 0; i < xs.length; i++) {
    const centre = xs[i];
    while (centre - xs[from] >= reach) from++;
    while (to < xs.length && xs[to] - centre < reach) to++;
    let w0 = 0, w1 = 0, w2 = 0, y0 = 0, y1 = 0, low = Infinity, high = -Infinity;
    for (let j = from; j < to; j++) {
      const offset = (xs[j] - centre) * scale, weight = (1 - offset * offset) ** 2, moment = weight * offset;
      const value = ys[j];
      w0 += weight;
      w1 += moment;
      w2 += moment * offset;
      y0 += weight * value;
      y1 += moment * value;
      if (value < low) low = value;
      if (value > high) high = value;
    }
    const determinant = w0 * w2 - w1 * w1;
    const fitted = determinant > 1e-12 ? (w2 * y0 - w1 * y1) / determinant : y0 / w0;
    smoothed[logged[i]] = Math.min(Math.max(fitted, low), high);
  }
  return smoothed;
}

// `lows` and `highs` are each run's extremes within a bucket.
function acrossRuns(runs, lows, highs, tFactors) {
  const points = runs[0].length;
  const names = ["mean", "median", "std", "margin", "min", "max", "n"];
  const stats = Object.fromEntries(names.map((name) => [name, new Float64Array(points)]));
  const buffer = new Float64Array(runs.length);
  for (let i = 0; i < points; i++) {
    let n = 0, sum = 0, squares = 0, min = Infinity, max = -Infinity;
    for (let run = 0; run < runs.length; run++) {
      if (Number.isNaN(runs[run][i])) continue;
      sum += buffer[n++] = runs[run][i];
      min = Math.min(min, lows[run][i]);
      max = Math.max(max, highs[run][i]);
    }
    const values = buffer.subarray(0, n).sort();
    for (const value of values) squares += (value - sum / n) ** 2;
    stats.n[i] = n;
    stats.mean[i] = sum / n;
    stats.median[i] = (values[(n - 1) >> 1] + values[n >> 1]) / 2;
    stats.std[i] = Math.sqrt(squares / (n - 1));
    stats.margin[i] = (tFactors[n] * stats.std[i]) / Math.sqrt(n);
    stats.min[i] = min;
    stats.max[i] = max;
  }
  return stats;
}

// The points that start a stretch which no run links to the point before. A line there would be invented.
function breaksIn(runs) {
  const breaks = new Set();
  for (let i = 1; i < runs[0].length; i++) if (runs.every((y) => Number.isNaN(y[i - 1] + y[i]))) breaks.add(i);
  return breaks;
}

// A curve's runs and statistics under this smoothing. The last result is kept on the curve.
function summarise(curve, reach, data) {
  if (curve.summary?.reach === reach) return curve.summary;
  const x = decodeArray(data.arrays[curve.x]);
  const read = (index) => splitRuns(decodeArray(data.arrays[index]), x.length);
  const runs = read(curve.values).map((y) => (reach > 0 ? smooth(x, y, reach) : y));
  const [lows, highs] = reach > 0 ? [runs, runs] : [read(curve.lows), read(curve.highs)];
  curve.summary = { reach, x, runs, breaks: breaksIn(runs), ...acrossRuns(runs, lows, highs, data.tFactors) };
  return curve.summary;
}

function formatNumber(value) {
  if (value === null || !Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) return value.toExponential(2);
  const digits = size >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return (value + 0).toLocaleString("en-US", digits);
}
