// These are the colours and line styles of the curves.

const PALETTE = [
  "#2f6fde", "#e8710a", "#12a071", "#d6336c", "#8a5cd6", "#0fa3c2", "#b8960c", "#8c5a3c", "#6b7a90", "#e04fd0",
  "#6aa312", "#c92a2a", "#4553b8", "#f2b134", "#147d6f", "#f58fb0", "#7b2fbe", "#7cc4f5", "#7d7a1e", "#c9a27e",
  "#a62a5e", "#5fd6b0", "#b9a5f5", "#b5cc3a",
];
const DASHES = ["solid", "7px,4px", "2px,3px", "10px,3px,2px,3px", "15px,5px", "10px,3px,2px,3px,2px,3px"];
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const EXPORT_THEME = { ink: "#1b2230", muted: "#444d5c", grid: "#e4e7ec", paper: "#ffffff" };

/** Return the colour with this number. Beyond the palette, turning by the golden angle never repeats a hue. */
function numberedColour(index) {
  if (index < PALETTE.length) return PALETTE[index];
  const channels = [0, 1, 2].map((channel) => 135 + 85 * Math.cos(index * GOLDEN_ANGLE + (channel * 2 * Math.PI) / 3));
  return `#${channels.map(hexByte).join("")}`;
}

/** Return the line style with this number. */
function numberedDash(index) {
  return DASHES[index] ?? `${2 * index - 8}px,${index - 2}px`;
}

/** Format a number from 0 to 255 as two hexadecimal digits. */
function hexByte(value) {
  return Math.round(value).toString(16).padStart(2, "0");
}

/** Add an opacity from 0 to 1 to a colour such as "#2f6fde". */
function translucent(colour, opacity) {
  return colour + hexByte(opacity * 255);
}

/** Return the value of one of the variables in page.css. */
function cssVariable(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

/** Return the chart's colours for the screen, which may be light or dark. */
function screenTheme() {
  return {
    ink: cssVariable("--ink"),
    muted: cssVariable("--muted"),
    grid: cssVariable("--rule"),
    paper: cssVariable("--card"),
  };
}
