// These functions smooth the runs, and compute statistics over them. Arrays hold NaN outside what a run logged.

/** Decode an array of the page's data, which is "d" for float64 or "f" for float32, and then base64. */
function decodeArray(text) {
  const binary = atob(text.slice(1));
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return text[0] === "d" ? new Float64Array(bytes.buffer) : new Float32Array(bytes.buffer);
}

/** Split a flat array into one array of `points` values for each run. */
function splitRuns(flat, points) {
  const runs = [];
  for (let start = 0; start < flat.length; start += points) runs.push(flat.subarray(start, start + points));
  return runs;
}

/**
 * Fit a line to the points `from` to `to`, and return its value at `centre`, within the range of those points.
 * A point weighs less the nearer it is to being `radius` away.
 */
function fitLineAt(centre, xs, ys, from, to, radius) {
  const scale = 1 / radius;
  let sumW = 0;
  let sumWX = 0;
  let sumWXX = 0;
  let sumWY = 0;
  let sumWXY = 0;
  let lowest = Infinity;
  let highest = -Infinity;
  for (let i = from; i < to; i++) {
    const x = (xs[i] - centre) * scale;
    const y = ys[i];
    const weight = (1 - x * x) ** 2;
    const weightedX = weight * x;
    sumW += weight;
    sumWX += weightedX;
    sumWXX += weightedX * x;
    sumWY += weight * y;
    sumWXY += weightedX * y;
    if (y < lowest) lowest = y;
    if (y > highest) highest = y;
  }
  const determinant = sumW * sumWXX - sumWX * sumWX;
  const fitted = determinant > 1e-12 ? (sumWXX * sumWY - sumWX * sumWXY) / determinant : sumWY / sumW;
  return Math.min(Math.max(fitted, lowest), highest);
}

/**
 * Smooth one run, by fitting a line to the points within `radius` of each x.
 * A moving average would drag the ends of a rising curve towards its middle, and a fitted line doesn't.
 */
function smooth(x, y, radius) {
  const logged = [];
  for (let i = 0; i < y.length; i++) {
    if (!Number.isNaN(y[i])) logged.push(i);
  }
  const xs = Float64Array.from(logged, (i) => x[i]);
  const ys = Float64Array.from(logged, (i) => y[i]);
  const smoothed = Float64Array.from(y);
  let from = 0;
  let to = 0;
  for (let i = 0; i < xs.length; i++) {
    while (xs[i] - xs[from] >= radius) from++;
    while (to < xs.length && xs[to] - xs[i] < radius) to++;
    smoothed[logged[i]] = fitLineAt(xs[i], xs, ys, from, to, radius);
  }
  return smoothed;
}

/** Compute the statistics over the runs at each x. `lows` and `highs` are each run's extremes in each bucket. */
function statisticsOverRuns(runs, lows, highs, tFactors) {
  const points = runs[0].length;
  const names = ["mean", "median", "std", "margin", "min", "max", "n"];
  const stats = Object.fromEntries(names.map((name) => [name, new Float64Array(points)]));
  const buffer = new Float64Array(runs.length);
  for (let i = 0; i < points; i++) {
    let n = 0;
    let sum = 0;
    let min = Infinity;
    let max = -Infinity;
    for (let run = 0; run < runs.length; run++) {
      const value = runs[run][i];
      if (Number.isNaN(value)) continue;
      buffer[n] = value;
      n++;
      sum += value;
      min = Math.min(min, lows[run][i]);
      max = Math.max(max, highs[run][i]);
    }
    const mean = sum / n;
    const sorted = buffer.subarray(0, n).sort();
    let squares = 0;
    for (const value of sorted) squares += (value - mean) ** 2;
    stats.n[i] = n;
    stats.mean[i] = mean;
    stats.median[i] = (sorted[Math.floor((n - 1) / 2)] + sorted[Math.floor(n / 2)]) / 2;
    stats.std[i] = Math.sqrt(squares / (n - 1));
    stats.margin[i] = (tFactors[n] * stats.std[i]) / Math.sqrt(n);
    stats.min[i] = min;
    stats.max[i] = max;
  }
  return stats;
}

/** Find the points that no run links to the point before. A line there would be invented. */
function findBreaks(runs) {
  const breaks = new Set();
  for (let i = 1; i < runs[0].length; i++) {
    const isLinked = runs.some((y) => !Number.isNaN(y[i - 1]) && !Number.isNaN(y[i]));
    if (!isLinked) breaks.add(i);
  }
  return breaks;
}

/** Return a curve's runs and statistics under this smoothing. The last result is cached on the curve. */
function summarise(curve, radius, data) {
  if (curve.summary?.radius === radius) return curve.summary;
  const x = decodeArray(data.arrays[curve.x]);
  const readRuns = (index) => splitRuns(decodeArray(data.arrays[index]), x.length);
  let runs = readRuns(curve.values);
  let stats;
  if (radius > 0) {
    runs = runs.map((y) => smooth(x, y, radius));
    stats = statisticsOverRuns(runs, runs, runs, data.tFactors);
  } else {
    stats = statisticsOverRuns(runs, readRuns(curve.lows), readRuns(curve.highs), data.tFactors);
  }
  curve.summary = { radius, x, runs, breaks: findBreaks(runs), ...stats };
  return curve.summary;
}
