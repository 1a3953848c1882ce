// Puts the panes together.

const times = report.kernels.map((kernel) => kernel.microseconds ?? 0);
const slowest = times.reduce((a, b) => Math.max(a, b), 0);

function showHeader() {
  document.title = `${report.model} - Pumice explorer`;
  byId("title").textContent = report.model;
  const count = (placement) => report.nodes.filter((node) => node.placement === placement).length;
  const placements = ["gpu", "cpu", "folded", "unsupported"].filter(count);
  const activations = report.activation_bytes;
  const facts = {
    Target: `${report.target}, ${report.precision}`,
    Nodes: placements.map((name) => `${count(name)} ${placementName(name)}`).join(", "),
    ...(report.program_bytes !== null && {
      Dispatches: String(report.dispatches),
      Activations: activations === null ? "sized at each call" : bytesText(activations),
      Program: bytesText(report.program_bytes),
    }),
    ...(slowest && { "GPU time": timeText(times.reduce((a, b) => a + b)) }),
  };
  for (const [label, value] of Object.entries(facts))
    byId("facts").append(element("div", "", element("dt", "", label), element("dd", "", value)));
}

function showEntryPoints() {
  for (const entryPoint of entryPoints.length > 1 ? entryPoints : []) {
    const tab = button("", () => (location.hash = entryPoint.name), entryPoint.name);
    tab.setAttribute("aria-pressed", entryPoint === shownEntryPoint);
    byId("entry-points").append(tab);
  }
  addEventListener("hashchange", () => location.reload());
}

function showPartitions() {
  const strip = byId("partitions");
  strip.append(note(counted(report.partitions.length, "partition")));
  const blocks = report.partitions.map((partition, index) => {
    const label = `${placementName(partition.placement)}: ${counted(partition.nodes.length, "node")}`;
    const block = button(partition.placement, () => selection.set("partition", index), label);
    block.style.flexGrow = partition.nodes.length || 1;
    strip.append(index ? note(`${partition.crossing.length ? crossingText(partition) : ""} →`) : "", block);
    return block;
  });
  selection.listeners.push(() =>
    blocks.forEach((block, index) => block.classList.toggle("related", selection.partitions.has(index))),
  );
}

function listView(kind, render, keys) {
  return {
    render,
    keys,
    isSelected: (index) => selection.is(kind, index),
    isRelated: (index) => selection[`${kind}s`].has(index),
    choose: (index) => selection.set(kind, index),
  };
}

function renderNode(index) {
  const node = report.nodes[index];
  const call = ` = ${node.op.replace(/^aten\.|\.default$/g, "")}(${node.operands.join(", ")})`;
  const type = node.results.length ? ` : ${node.results.map((result) => result.type).join(", ")}` : "";
  return [badge(node.placement), element("span", "text", node.name, note(call, type))];
}

const VIEWS = /^(_unsafe_view|view|reshape|flatten|transpose|permute|t|expand|slice|select|(un)?squeeze)$/;

/** A kernel is named after its last node, which would make a convolution look like a ReLU. */
function operatorsOf(kernel) {
  if (kernel.kind.includes("attention")) return "attention";
  const most = 4;
  const all = [...new Set(kernel.nodes.map((node) => report.nodes[node].op.split(".")[1]))];
  const working = all.filter((name) => !VIEWS.test(name));
  const names = working.length ? working : all;
  const text = names.slice(-most).join("+") || "copy";
  return names.length > most ? `…+${text}` : text;
}

function renderKernel(index) {
  const kernel = report.kernels[index];
  const row = [
    element("span", "note number", String(index)),
    element("span", "text", operatorsOf(kernel), note(` → ${kernel.name}`)),
  ];
  if (kernel.microseconds == null) return row;
  const bar = Object.assign(element("meter"), { max: slowest, value: kernel.microseconds });
  return [row, note(timeText(kernel.microseconds)), bar];
}

function goToKernel(node) {
  const [kernel] = report.nodes[node].kernels;
  if (kernel === undefined) return;
  selection.set("kernel", kernel);
  byId("kernels").focus();
}

const moduleTree = new ModuleTree(byId("modules"));
const nodeList = new VirtualList(byId("nodes"), listView("node", renderNode, { Enter: goToKernel }));
const kernelList = new VirtualList(byId("kernels"), listView("kernel", renderKernel, { Enter: () => byId("code").focus() }));
const codePane = new CodePane();
const memoryChart = new MemoryChart(byId("memory"));

const searchTexts = report.nodes.map(({ name, op, module, location, code, reason }) =>
  [name, op, module, location, code, reason].join("\n").toLowerCase(),
);

function applyFilters() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const offGpuOnly = byId("cpu-only").checked;
  const matches = (text) => words.every((word) => text.includes(word));
  const passes = report.nodes.map((node, i) => matches(searchTexts[i]) && (!offGpuOnly || isOffGpu(node)));
  const shown = (node) => passes[node];
  const nodes = [...report.nodes.keys()].filter(shown);
  const kernels = [...report.kernels.keys()].filter((index) => {
    const kernel = report.kernels[index];
    return !offGpuOnly && (kernel.nodes.some(shown) || matches(`${kernel.name} ${kernel.kind}`.toLowerCase()));
  });
  const tally = (some, all, noun) => `${some.length < all.length ? `${some.length} of ` : ""}${counted(all.length, noun)}`;
  byId("node-count").textContent = tally(nodes, report.nodes, "node");
  byId("kernel-count").textContent = tally(kernels, report.kernels, "kernel");
  nodeList.show(nodes, offGpuOnly && !words.length ? "No node runs on the CPU." : "No node matches.");
  kernelList.show(kernels, report.kernels.length ? "No kernel matches." : "Nothing runs on the GPU.");
  moduleTree.update(shown);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
  memoryChart.draw();
}

function listenToControls() {
  byId("search").addEventListener("input", applyFilters);
  byId("cpu-only").addEventListener("change", applyFilters);
  byId("search").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== "ArrowDown") return;
    event.preventDefault();
    nodeList.moveTo(0);
    byId("nodes").focus();
  });
  byId("theme").addEventListener("click", () =>
    setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark"),
  );
  document.addEventListener("keydown", (event) => {
    if (event.target === byId("search")) return;
    if (event.key === "Escape") selection.set(null);
    if (event.key !== "/") return;
    event.preventDefault();
    byId("search").select();
  });
}

showHeader();
showEntryPoints();
showPartitions();
listenToControls();
applyFilters();
setTheme(matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
selection.listeners.push(() => {
  moduleTree.update();
  nodeList.follow();
  kernelList.follow();
  codePane.update();
  memoryChart.draw();
  showDetails();
});
selection.set(null);
