// The tree of modules, whose leaves are source lines.

const OPEN_ROWS = 40;

class ModuleTree {
  constructor(container) {
    this.root = { depth: -1, children: new Map(), nodes: [], open: true };
    this.leafOf = report.nodes.map((node, index) => this.insert(node, index));
    this.shown = () => true;
    this.related = new Set();
    this.openUpperLevels();
    this.list = new VirtualList(container, {
      render: (entry) => this.render(entry),
      isSelected: (entry) => selection.is("module", entry),
      isRelated: (entry) => this.related.has(entry),
      choose: (entry) => selection.set("module", entry),
      keys: {
        ArrowRight: (entry) => this.setOpen(entry, true),
        ArrowLeft: (entry) => {
          if (entry.open && entry.children.size) this.setOpen(entry, false);
          else if (entry.parent !== this.root) selection.set("module", entry.parent);
        },
        Enter: () => byId("nodes").focus(),
      },
    });
  }

  insert(node, index) {
    let entry = this.root;
    const descend = (key, fields) => {
      if (!entry.children.has(key)) {
        const place = { parent: entry, depth: entry.depth + 1, children: new Map(), nodes: [] };
        entry.children.set(key, { ...place, ...fields });
      }
      entry = entry.children.get(key);
      entry.nodes.push(index);
    };
    const parts = node.module ? node.module.split(".") : [];
    parts.forEach((name, i) => descend(`.${name}`, { name, path: parts.slice(0, i + 1).join(".") }));
    const { location, code, module: path } = node;
    if (location || !path) descend(location, { name: code || "(no source line)", location, path });
    return entry;
  }

  openUpperLevels() {
    let level = [...this.root.children.values()];
    for (let rows = level.length; level.length; ) {
      const below = level.flatMap((entry) => [...entry.children.values()]);
      if ((rows += below.length) > OPEN_ROWS) return;
      for (const entry of level) entry.open = true;
      level = below;
    }
  }

  setOpen(entry, open) {
    entry.open = open;
    selection.set("module", entry);
  }

  /** `shown` says which nodes pass the search. */
  update(shown = this.shown) {
    this.shown = shown;
    this.related.clear();
    const isFew = selection.kind !== "module" && selection.kind !== "partition";
    for (const node of selection.kind === "module" ? [] : selection.nodes) {
      let entry = this.leafOf[node];
      for (let above = entry.parent; above; above = above.parent) {
        above.open ||= isFew;
        if (!above.open) entry = above;
      }
      this.related.add(entry);
    }
    const rows = (entry) =>
      [...entry.children.values()]
        .filter((child) => child.nodes.some(shown))
        .flatMap((child) => (child.open ? [child, ...rows(child)] : [child]));
    this.list.show(rows(this.root), "No module matches.");
  }

  render(entry) {
    const twisty = element("span", "twisty", entry.children.size ? (entry.open ? "▾" : "▸") : "");
    twisty.style.marginLeft = `${entry.depth * 9}px`;
    twisty.addEventListener("click", () => (entry.open = !entry.open));
    const line = entry.location ? note(entry.location.replace(/.*[/\\]/, ""), " ") : "";
    const off = entry.nodes.map((node) => report.nodes[node]).filter(isOffGpu);
    const worst = off.find((node) => node.placement === "unsupported") ?? off[0];
    return [
      twisty,
      element("span", "text", line, entry.name),
      worst ? badge(worst.placement, `${off.length} ${placementName(worst.placement)}`) : "",
    ];
  }
}
