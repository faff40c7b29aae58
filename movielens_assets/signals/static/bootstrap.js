// This is `chance_of_exceeding` of bootstrap.py. It draws the same resamples as NumPy does there, so the page
// and the terminal give the same interval, whichever baseline the reader chooses.

const PCG_MULTIPLIER = 0x2360ed051fc65da44385df649fccf645n;
const TWO_TO_THE_32 = 2 ** 32;
const drawCountsBySizes = new Map();
const chancesByScores = new Map();

/** Yield the 32-bit numbers that NumPy's PCG64 generator gives from this state. */
function* randomWords({ state, increment }) {
  const step = BigInt(increment);
  let current = BigInt(state);
  while (true) {
    current = BigInt.asUintN(128, current * PCG_MULTIPLIER + step);
    const folded = BigInt.asUintN(64, (current >> 64n) ^ current);
    const rotation = current >> 122n;
    const output = BigInt.asUintN(64, (folded >> rotation) | (folded << (64n - rotation)));
    yield Number(BigInt.asUintN(32, output));
    yield Number(output >> 32n);
  }
}

/** Draw a whole number from 0 to `limit` - 1 by Lemire's method, as NumPy's `integers` does. */
function randomBelow(limit, words) {
  while (true) {
    const product = words.next().value * limit;
    if (product % TWO_TO_THE_32 >= TWO_TO_THE_32 % limit) return Math.floor(product / TWO_TO_THE_32);
  }
}

/** Return a flat matrix for each sample size, which says how often each resample draws each run. */
function drawCounts(sizes, settings) {
  const key = sizes.join();
  if (!drawCountsBySizes.has(key)) {
    const words = randomWords(settings);
    const matrices = sizes.map((size) => {
      const counts = new Uint16Array(settings.resamples * size);
      for (let start = 0; start < counts.length; start += size) {
        for (let draw = 0; draw < size; draw++) counts[start + randomBelow(size, words)]++;
      }
      return counts;
    });
    drawCountsBySizes.set(key, matrices);
  }
  return drawCountsBySizes.get(key);
}

/** Return a quantile of sorted values, interpolated linearly between them. */
function quantile(sorted, share) {
  const position = share * (sorted.length - 1);
  const below = sorted[Math.floor(position)];
  const above = sorted[Math.ceil(position)];
  return below + (above - below) * (position % 1);
}

/** Return the share of pairs that is won in each resample. `wins` has the outcome of each pair of runs. */
function resampleWins(wins, settings) {
  const rows = wins.length;
  const columns = wins[0].length;
  const [rowCounts, columnCounts] = drawCounts([rows, columns], settings);
  const shares = new Float64Array(settings.resamples);
  for (let resample = 0; resample < shares.length; resample++) {
    let total = 0;
    for (let row = 0; row < rows; row++) {
      const rowCount = rowCounts[resample * rows + row];
      if (rowCount === 0) continue;
      for (let column = 0; column < columns; column++) {
        total += rowCount * columnCounts[resample * columns + column] * wins[row][column];
      }
    }
    shares[resample] = total / (rows * columns);
  }
  return shares;
}

/** Estimate the chance that one of `scores` is higher than one of `others`, with its 95% interval. */
function estimateChance(scores, others, settings) {
  const sortedOthers = [...Float64Array.from(others).sort()];
  const wins = [...Float64Array.from(scores).sort()].map((score) =>
    sortedOthers.map((other) => (score === other ? 0.5 : Number(score > other))),
  );
  const value = wins.flat().reduce((sum, win) => sum + win) / (scores.length * others.length);
  if (Math.min(scores.length, others.length) < 2) return { value, low: null, high: null };
  const shares = resampleWins(wins, settings).sort();
  return { value, low: quantile(shares, 0.025), high: quantile(shares, 0.975) };
}

/** Return the result of `estimateChance`, which is cached because every change of the view asks again. */
function chanceOfExceeding(scores, others, settings) {
  const key = `${scores} ${others}`;
  if (!chancesByScores.has(key)) chancesByScores.set(key, estimateChance(scores, others, settings));
  return chancesByScores.get(key);
}
