// These functions show the values under the pointer.

const HOVER_ROWS = 12;
// A curve is still listed this many pixels beyond its end.
const HOVER_REACH = 24;
const HOVER_GAP = 16;
const WINDOW_MARGIN = 4;

/** Return the index of the value in sorted `xs` that is nearest to `x`. */
function nearestIndex(xs, x) {
  let low = 0;
  let high = xs.length - 1;
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (xs[middle] < x) low = middle;
    else high = middle;
  }
  return x - xs[low] <= xs[high] - x ? low : high;
}

/** Return each drawn curve's point that is nearest to the pointer's x, with its distances from the pointer. */
function pointsNear(pointer, area, layout, shown, view) {
  const [left, right] = layout.xaxis.range;
  const xPerPixel = (right - left) / area.width;
  const pointerX = left + (pointer.clientX - area.left) * xPerPixel;
  const reach = HOVER_REACH * Math.abs(xPerPixel);
  const points = [];
  for (const series of shown) {
    const { stats } = series;
    if (series.muted || pointerX < stats.x[0] - reach || pointerX > stats.x.at(-1) + reach) continue;
    const index = nearestIndex(stats.x, pointerX);
    const x = stats.x[index];
    const y = stats[view.centre][index];
    const [bottom, top] = layout[series.right ? "yaxis2" : "yaxis"].range;
    const height = ((view.logarithmic ? Math.log10(y) : y) - bottom) / (top - bottom);
    const screenY = area.bottom - height * area.height;
    const yDistance = Number.isFinite(screenY) ? Math.abs(screenY - pointer.clientY) : area.height;
    points.push({ series, index, x, y, screenY, yDistance, xDistance: Math.abs(x - pointerX) });
  }
  return points;
}

/** Create a point's row. Groups log at different x, so a point that isn't at `headingX` gives its own. */
function hoverRow({ series, index, x, y }, headingX, digits, view) {
  const { stats, curve } = series;
  let band = "";
  if (view.band !== "none") {
    const [low, high] = bandEdges(stats, view).map((edge) => edge[index]);
    const bandDigits = Math.max(digits, digitsToTellApart([low, high], CURVE_DIGITS));
    if (low < high) band = `[${formatNumber(low, bandDigits)}, ${formatNumber(high, bandDigits)}]`;
  }
  const total = curve.runs.length;
  const runs = stats.n[index] < total ? `${stats.n[index]} of ${total}` : total;
  return element(
    "tr",
    {},
    element("td", {}, lineSample(series), series.label),
    element("td", { className: "value" }, formatNumber(y, digits)),
    element("td", {}, band),
    element("td", {}, `n = ${runs}`),
    element("td", {}, x === headingX ? "" : `at ${formatX(x)}`),
  );
}

/** List the points that are nearest to the pointer, from the top down. Return the x in the list's heading. */
function fillHoverBox(box, points, view) {
  const listed = points.sort((a, b) => a.yDistance - b.yDistance).slice(0, HOVER_ROWS);
  const [nearest] = listed;
  const headingX = listed.reduce((a, b) => (b.xDistance < a.xDistance ? b : a)).x;
  const digitsFor = ({ signal }) => {
    const values = listed.filter((point) => point.series.signal === signal).map((point) => point.y);
    return digitsToTellApart(values, CURVE_DIGITS);
  };
  listed.sort((a, b) => a.screenY - b.screenY);
  const rows = listed.map((point) => hoverRow(point, headingX, digitsFor(point.series), view));
  rows[listed.indexOf(nearest)].className = "nearest";
  box.replaceChildren(element("header", {}, `${axisTitle(view.axis)} ${formatX(headingX)}`), element("table", {}, ...rows));
  if (points.length > listed.length) box.append(`The ${listed.length} curves nearest to the pointer, of ${points.length}`);
  return headingX;
}

/** Put the list beside the pointer, and within the window. */
function placeHoverBox(box, { clientX, clientY }) {
  const { offsetWidth: width, offsetHeight: height } = box;
  const fitsOnRight = clientX + HOVER_GAP + width < innerWidth;
  const left = fitsOnRight ? clientX + HOVER_GAP : clientX - HOVER_GAP - width;
  const top = Math.min(clientY - height / 2, innerHeight - height - WINDOW_MARGIN);
  box.style.left = `${Math.max(left, WINDOW_MARGIN)}px`;
  box.style.top = `${Math.max(top, WINDOW_MARGIN)}px`;
}

/** Tell whether the pointer is within a rectangle. */
function isInside({ clientX, clientY }, area) {
  return clientX >= area.left && clientX <= area.right && clientY >= area.top && clientY <= area.bottom;
}

/** Show a vertical rule and the values at the pointer, or hide them if it isn't over the plot. */
function showHover(pointer, chart, shown, view) {
  const box = byId("hover");
  const rule = byId("rule");
  // The strip that counts the runs has such an element too, and Plotly may put either of them first.
  const area = chart.querySelector('.nsewdrag[data-subplot="xy"]')?.getBoundingClientRect();
  // Plotly itself labels separate runs, and a pressed button means that the user is zooming.
  const isPointing = area && isInside(pointer, area) && !pointer.buttons && !view.separate;
  const points = isPointing ? pointsNear(pointer, area, chart.layout, shown, view) : [];
  box.hidden = points.length === 0;
  rule.hidden = box.hidden;
  if (box.hidden) return;

  const headingX = fillHoverBox(box, points, view);
  placeHoverBox(box, pointer);
  const [left, right] = chart.layout.xaxis.range;
  const share = Math.min(Math.max((headingX - left) / (right - left), 0), 1);
  rule.style.cssText = `left: ${area.left + share * area.width}px; top: ${area.top}px; height: ${area.height}px`;
}
