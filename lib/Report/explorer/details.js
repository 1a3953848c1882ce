// Says everything about the selected item, with links to its neighbours.

const MOST_LINKS = 40;
const MOST_TIMES = 20;

function link(kind, index) {
  const name = kind === "partition" ? `partition ${index}` : report[`${kind}s`][index].name;
  const follow = () => {
    selection.set(kind, index);
    // The link is gone now, and with it the focus.
    (byId(`${kind}s`) ?? byId("memory")).focus();
  };
  return button("link", follow, name);
}

function links(kind, indices) {
  const shown = indices.slice(0, MOST_LINKS).flatMap((index, i) => [i ? ", " : "", link(kind, index)]);
  return indices.length > MOST_LINKS ? [shown, ` and ${indices.length - MOST_LINKS} more`] : shown;
}

function lines(items) {
  return items.map((item) => element("div", "", item));
}

function code(text) {
  return text ? element("code", "", text) : "";
}

function withCode(text) {
  return text.split("`").map((part, i) => (i % 2 ? code(part) : part));
}

function valuesText(values) {
  return lines(values.map((value) => code(`${value.name} : ${value.type}`)));
}

function storageText(tensor) {
  const layout = tensor.layout ? ` (${tensor.layout})` : "";
  return `${tensor.storage}${layout}${tensor.reason ? ` because ${tensor.reason}` : ""}`;
}

function refusals(names) {
  const concerns = (fusion) => names.includes(fusion.producer) || names.includes(fusion.consumer);
  return lines(
    report.refused_fusions
      .filter(concerns)
      .map(({ producer, consumer, reason }) => `${consumer && `${consumer}, which reads `}${producer}: ${reason}`),
  );
}

function reasonGroups(placement) {
  const indices = [...report.nodes.keys()].filter((i) => report.nodes[i].placement === placement);
  const groups = Map.groupBy(indices, (index) => report.nodes[index].reason);
  return lines([...groups].map(([reason, nodes]) => [`${reason}: `, links("node", nodes)]));
}

function guardsText() {
  const sizes = (example) => Object.entries(example).map(([name, size]) => `${name} = ${size}`).join(", ");
  return lines([
    ...report.guards.map((guard) => [code(guard.condition), ` refuses ${guard.refused.map(sizes).join("; and ")}`]),
    ...new Set(report.guards.map((guard) => guard.remedy)),
  ]);
}

function slowestFirst(rows, name) {
  const timed = rows.filter((row) => row.microseconds != null).sort((a, b) => b.microseconds - a.microseconds);
  return lines(timed.slice(0, MOST_TIMES).map((row) => [`${timeText(row.microseconds)} `, name(row)]));
}

// The nodes in each block of a branch or a loop.
function blocksOf(holder) {
  const blocks = {};
  report.nodes.forEach((node, index) => node.within === holder && (blocks[node.block] ??= []).push(index));
  return Object.fromEntries(Object.entries(blocks).map(([name, nodes]) => [`Block: ${name}`, links("node", nodes)]));
}

const describers = {
  model() {
    const range = ({ name, min, max }) =>
      `${name}${min === null ? "" : ` from ${min}`} ${max === null ? "with no upper bound" : `to ${max}`}`;
    return {
      title: "Summary",
      Unsupported: reasonGroups("unsupported"),
      "On the CPU": reasonGroups("cpu"),
      "What to change": lines(report.advice.map((text) => ["• ", withCode(text)])),
      Inputs: valuesText(report.inputs),
      Outputs: valuesText(report.outputs),
      Sizes: report.sizes.map(range).join(", "),
      Guards: guardsText(),
      "Time by operator": slowestFirst(report.operator_times ?? [], (row) => code(row.name)),
      "Time by module": slowestFirst(report.module_times ?? [], (row) => code(row.name)),
      "Slowest kernels": slowestFirst(report.kernels, (row) => link("kernel", report.kernels.indexOf(row))),
      Keys: note("Select any row to see it in every pane. Tab moves between panes, the arrows move " +
        "within one, Enter goes from a node to its kernel, and Escape comes back here."),
    };
  },

  node(index) {
    const node = report.nodes[index];
    const storage = (tensor) => [link("tensor", tensor), ": ", storageText(report.tensors[tensor])];
    return {
      title: `Node ${node.name}`,
      Verdict: [badge(node.placement), node.reason && ` because ${node.reason}`],
      Operator: code(`${node.op}(${node.operands.join(", ")})`),
      Results: valuesText(node.results),
      Within: node.within === null ? "" : [link("node", node.within), `, ${node.block}`],
      ...blocksOf(index),
      Module: node.module,
      Source: node.location && [code(node.code), " ", note(node.location)],
      Kernels: links("kernel", node.kernels),
      Storage: lines(node.tensors.map(storage)),
      "Not fused": refusals([node.name]),
      "Comes from": links("node", node.producers),
      "Used by": links("node", node.users),
    };
  },

  kernel(index) {
    const kernel = report.kernels[index];
    return {
      title: `Kernel ${index}: ${kernel.name}`,
      Problem: kernel.schedule.problem,
      Schedule: code(kernel.schedule.chosen),
      Because: kernel.schedule.reason,
      "Runner-up": kernel.schedule.runner_up ? code(kernel.schedule.runner_up) : "",
      Time: kernel.microseconds == null ? "" : timeText(kernel.microseconds),
      Computes: links("node", kernel.nodes),
      Reads: links("tensor", kernel.reads),
      Writes: links("tensor", kernel.writes),
      "Not fused": refusals(kernel.nodes.map((node) => report.nodes[node].name)),
    };
  },

  tensor(index) {
    const tensor = report.tensors[index];
    const shape = tensor.shape.join(", ");
    const bounds = tensor.max_shape.map((size) => size ?? "unbounded").join(", ");
    return {
      title: `Tensor ${tensor.name}`,
      Type: code(`${tensor.dtype}[${shape}]${shape === bounds ? "" : ` up to [${bounds}]`}`),
      Role: tensor.role,
      Storage: storageText(tensor),
      Size: tensor.bytes === null ? "set at each call" : bytesText(tensor.bytes),
      Offset: tensor.offset === null ? "" : bytesText(tensor.offset),
      "Result of": links("node", [...selection.nodes]),
      Kernels: links("kernel", tensor.kernels),
      "Not fused": refusals([tensor.name]),
    };
  },

  partition(index) {
    const partition = report.partitions[index];
    return {
      title: `Partition ${index}`,
      "Runs on": badge(partition.placement),
      Receives: partition.crossing.length ? [crossingText(partition), valuesText(partition.crossing)] : "",
      Nodes: links("node", partition.nodes),
    };
  },

  module(entry) {
    const time = entry.location === undefined && report.module_times?.find((row) => row.name === entry.path);
    return {
      title: entry.location === undefined ? `Module ${entry.path}` : "Source line",
      Source: entry.location ? [code(entry.name), " ", note(entry.location)] : "",
      Module: entry.path,
      Time: time ? timeText(time.microseconds) : "",
      Nodes: links("node", entry.nodes),
      Kernels: links("kernel", [...selection.kernels]),
    };
  },
};

function showDetails() {
  const { title, ...fields } = describers[selection.kind ?? "model"](selection.item);
  const back = selection.kind ? button("link note", () => selection.set(null), "back to the summary") : "";
  byId("details-title").replaceChildren(title, back);
  byId("details").replaceChildren(
    ...Object.entries(fields)
      .filter(([, value]) => value.length !== 0)
      .flatMap(([label, value]) => [element("dt", "", label), element("dd", "", value)]),
  );
}
