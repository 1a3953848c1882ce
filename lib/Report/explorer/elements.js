// Builds the page's elements. Text from the model only ever becomes text nodes.

// The page shows one entry point at a time, which its address names after the #.
const entryPoints = JSON.parse(document.getElementById("report").textContent);
const shownEntryPoint = entryPoints.find(({ name }) => `#${name}` === location.hash) ?? entryPoints[0];
const report = shownEntryPoint.report;

function byId(id) {
  return document.getElementById(id);
}

/** Children are elements, strings or lists of them. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat(Infinity)) made.append(child);
  return made;
}

function button(className, action, ...children) {
  const made = element("button", className, children);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

function note(...children) {
  return element("span", "note", children);
}

function badge(placement, text = placementName(placement)) {
  return element("span", `badge ${placement}`, text);
}

function placementName(placement) {
  return placement === "gpu" || placement === "cpu" ? placement.toUpperCase() : placement;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function roughly(number) {
  return String(Number(number.toPrecision(3)));
}

function bytesText(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 999.5; bytes /= 1024) unit++;
  return `${roughly(bytes)} ${units[unit]}`;
}

function timeText(microseconds) {
  return microseconds < 999.5 ? `${roughly(microseconds)} µs` : `${roughly(microseconds / 1000)} ms`;
}

function crossingText(partition) {
  const bytes = partition.crossing_bytes;
  return bytes === null ? `${partition.crossing_size} bytes` : bytesText(bytes);
}

function isOffGpu(node) {
  return node.placement === "cpu" || node.placement === "unsupported";
}
