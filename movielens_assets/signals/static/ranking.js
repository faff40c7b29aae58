// These functions rank the shown groups by the rules of ranking.py.

const NO_CHANCE = { value: null, low: null, high: null };

/** Return a key that is lowest for the best group. The mean decides between equal interquartile means. */
function rankingKey({ numbers, diverged, mostlyDiverged }, better) {
  if (numbers.n === 0) return [1, 0, 0];
  const divergedShare = mostlyDiverged ? diverged / (numbers.n + diverged) : 0;
  const sign = better === "higher" ? -1 : 1;
  return [divergedShare, sign * numbers.iqm, sign * numbers.mean];
}

/** Compare two arrays of numbers by the first position at which they differ. */
function compareKeys(a, b) {
  const position = a.findIndex((value, i) => value !== b[i]);
  return position < 0 ? 0 : a[position] - b[position];
}

/** Estimate the chance that a run of `score` beats a run of `rival`. A run that diverged is the worst. */
function chanceOfBeating(score, rival, better, bootstrap) {
  const worst = better === "higher" ? -Infinity : Infinity;
  const valuesOf = ({ values, diverged }) => [...values, ...Array(diverged).fill(worst)];
  if (better === "higher") return chanceOfExceeding(valuesOf(score), valuesOf(rival), bootstrap);
  return chanceOfExceeding(valuesOf(rival), valuesOf(score), bootstrap);
}

/**
 * Rank the series of one signal, and return a row of the table for each, with the best first.
 * Each is compared with the baseline or, if that lacks the signal, with the best.
 * A row's `fields` are the columns of the command's `--scores` file.
 */
function rankSignal(seriesList, baseline, better, bootstrap) {
  const ordered = [...seriesList].sort((a, b) => compareKeys(rankingKey(a.score, better), rankingKey(b.score, better)));
  const rival = ordered.find((series) => series.group === baseline) ?? ordered[0];
  return ordered.map((series, position) => {
    const { group, signal, score } = series;
    const chance = series === rival ? NO_CHANCE : chanceOfBeating(score, rival.score, better, bootstrap);
    const fields = {
      group,
      signal,
      ...score.numbers,
      better,
      versus: rival.group,
      probability: chance.value,
      probability_low: chance.low,
      probability_high: chance.high,
      diverged: score.diverged,
    };
    return { series, fields, position, isBest: position === 0 && ordered.length > 1 && !score.mostlyDiverged };
  });
}
