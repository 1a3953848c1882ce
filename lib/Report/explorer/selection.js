// The one selected item, and what it touches in the other panes.

report.nodes.forEach((node) => Object.assign(node, { users: [], tensors: [] }));
report.nodes.forEach((node, index) => {
  for (const producer of node.producers) report.nodes[producer].users.push(index);
});
report.tensors.forEach((tensor, index) => {
  tensor.kernels = [];
  if (tensor.node !== null) report.nodes[tensor.node].tensors.push(index);
});
report.kernels.forEach((kernel, index) => {
  for (const tensor of new Set([...kernel.reads, ...kernel.writes]))
    report.tensors[tensor].kernels.push(index);
});

const selection = {
  /** "node", "kernel", "tensor", "partition", "module" or null. */
  kind: null,
  /** A position in the report's list of that kind, or an entry of the module tree. */
  item: null,
  nodes: new Set(),
  kernels: new Set(),
  tensors: new Set(),
  partitions: new Set(),
  listeners: [],

  is(kind, item) {
    return this.kind === kind && this.item === item;
  },

  set(kind, item) {
    Object.assign(this, { kind, item, nodes: new Set(nodesOf(kind, item)) });
    const gather = (field) => [...this.nodes].flatMap((node) => report.nodes[node][field]);
    this.partitions = new Set(kind === "partition" ? [item] : gather("partition"));
    if (kind === "kernel") {
      this.kernels = new Set([item]);
      this.tensors = new Set([...report.kernels[item].reads, ...report.kernels[item].writes]);
    } else if (kind === "tensor") {
      this.kernels = new Set(report.tensors[item].kernels);
      this.tensors = new Set([item]);
    } else {
      this.kernels = new Set(gather("kernels"));
      this.tensors = new Set([...this.kernels].flatMap((kernel) => report.kernels[kernel].writes));
    }
    for (const listener of this.listeners) listener();
  },
};

function nodesOf(kind, item) {
  switch (kind) {
    case "node":
      return [item];
    case "kernel":
      return report.kernels[item].nodes;
    case "tensor":
      return report.tensors[item].node === null ? [] : [report.tensors[item].node];
    case "partition":
      return report.partitions[item].nodes;
    case "module":
      return item.nodes;
    default:
      return [];
  }
}
