// The values under the pointer. Groups log at different x, so a value away from the heading's x shows its own.

const HOVER_ROWS = 12;
const HOVER_REACH = 24; // pixels beyond a curve's end

function nearestIndex(xs, x) {
  let low = 0, high = xs.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (xs[middle] < x) low = middle;
    else high = middle;
  }
  return x - xs[low] <= xs[high] - x ? low : high;
}

// Each shown curve's point nearest to the pointer's x, with its distances from the pointer in pixels.
function pointsNear(pointer, area, layout, shown, view) {
  const [left, right] = layout.xaxis.range;
  const perPixel = (right - left) / area.width, x = left + (pointer.clientX - area.left) * perPixel;
  return shown.flatMap((series) => {
    const { stats } = series, reach = HOVER_REACH * Math.abs(perPixel);
    if (series.muted || x < stats.x[0] - reach || x > stats.x.at(-1) + reach) return [];
    const i = nearestIndex(stats.x, x), y = stats[view.centre][i];
    const [bottom, top] = layout[series.right ? "yaxis2" : "yaxis"].range;
    const pixel = area.bottom - (((view.logarithmic ? Math.log10(y) : y) - bottom) / (top - bottom)) * area.height;
    const away = Number.isFinite(pixel) ? Math.abs(pixel - pointer.clientY) : area.height;
    return [{ series, i, x: stats.x[i], y, pixel, away, aside: Math.abs(stats.x[i] - x) }];
  });
}

const exactX = (x) => x.toLocaleString("en-US", { maximumSignificantDigits: Number.isInteger(x) ? 21 : 7 });

function hoverRow({ series, i, x, y }, heading, view, isNearest) {
  const { stats, curve } = series, total = curve.runs.length;
  const [low, high] = view.band === "none" ? [] : bandOf(stats, stats[view.centre], view.band).map((edge) => edge[i]);
  const cells = [
    element("td", {}, lineSample(series), series.label),
    element("td", { className: "value" }, formatNumber(y)),
    element("td", {}, low < high ? `[${formatNumber(low)}, ${formatNumber(high)}]` : ""),
    element("td", {}, `n = ${stats.n[i] < total ? `${stats.n[i]} of ${total}` : total}`),
    element("td", {}, x === heading ? "" : `at ${exactX(x)}`),
  ];
  return element("tr", { className: isNearest ? "nearest" : "" }, ...cells);
}

function showHover(pointer, chart, shown, view) {
  const box = byId("hover"), rule = byId("rule");
  const area = chart.querySelector(".nsewdrag")?.getBoundingClientRect();
  const { clientX, clientY } = pointer;
  const inside = area && clientX >= area.left && clientX <= area.right && clientY >= area.top && clientY <= area.bottom;
  const points = inside && !pointer.buttons && !view.separate ? pointsNear(pointer, area, chart.layout, shown, view) : [];
  box.hidden = rule.hidden = !points.length;
  if (!points.length) return;
  const listed = points.sort((a, b) => a.away - b.away).slice(0, HOVER_ROWS), [nearest] = listed;
  const heading = listed.reduce((a, b) => (b.aside < a.aside ? b : a)).x;
  const rows = listed.sort((a, b) => a.pixel - b.pixel).map((point) => hoverRow(point, heading, view, point === nearest));
  box.replaceChildren(
    element("header", {}, `${AXIS_TITLES.get(view.axis) ?? view.axis} ${exactX(heading)}`),
    element("table", {}, ...rows),
    points.length > listed.length ? `The ${listed.length} curves nearest to the pointer, of ${points.length}` : "",
  );
  const [left, right] = chart.layout.xaxis.range;
  const at = Math.min(Math.max((heading - left) / (right - left), 0), 1);
  rule.style.cssText = `left: ${area.left + at * area.width}px; top: ${area.top}px; height: ${area.height}px`;
  const { offsetWidth: width, offsetHeight: height } = box;
  const beside = clientX + 16 + width < innerWidth ? clientX + 16 : clientX - 16 - width;
  box.style.left = `${Math.max(beside, 4)}px`;
  box.style.top = `${Math.max(Math.min(clientY - height / 2, innerHeight - height - 4), 4)}px`;
}
