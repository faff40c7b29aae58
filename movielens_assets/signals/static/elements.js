// These helpers build the page's elements. Names from files only ever become text nodes.

/** Return the element with this id. */
function byId(id) {
  return document.getElementById(id);
}

/** Create an element with these properties and children. */
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/**
 * Replace an element's children with those that `build` returns, but only if `content` has changed.
 * A live update then closes no colour picker, and moves no focus.
 */
function rebuildIfChanged(parent, content, build) {
  const signature = JSON.stringify(content);
  if (parent.signature === signature) return;
  parent.signature = signature;
  parent.replaceChildren(...build());
}

/** Split a name into nodes that let a line break after each `/` and `_`. */
function withLineBreaks(name) {
  return name.split(/(?<=[/_])/).flatMap((part) => [part, element("wbr")]);
}

/** Create a swatch that calls `onColour` with each colour that the user picks. */
function colourPicker(label, onColour) {
  const input = element("input", { type: "color", title: "Change the colour", ariaLabel: `Colour of ${label}` });
  input.oninput = () => onColour(input.value);
  return input;
}

/** Create a short line in the colour and style of a series. */
function lineSample({ colour, dash }) {
  const sample = byId("sample").content.firstElementChild.cloneNode(true);
  sample.style.stroke = colour;
  sample.style.strokeDasharray = dash === "solid" ? "none" : dash;
  return sample;
}
