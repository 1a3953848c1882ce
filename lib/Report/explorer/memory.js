// The memory plan: each activation is a block, as wide as its life and as tall as its size.

const MARGIN = { left: 70, right: 12, top: 12, bottom: 24 };

class MemoryChart {
  constructor(canvas) {
    this.canvas = canvas;
    this.blocks = report.tensors
      .map((tensor, index) => ({ index, ...tensor, first: tensor.kernels[0], last: tensor.kernels.at(-1) }))
      .filter((block) => block.offset !== null && block.bytes !== null && block.kernels.length)
      .sort((a, b) => a.first - b.first);
    this.height = this.blocks.reduce((top, block) => Math.max(top, block.offset + block.bytes), 1);
    if (this.blocks.length)
      byId("memory-note").textContent = "each block is an activation, from its first kernel to its last";

    canvas.addEventListener("click", (event) => this.choose(this.blockAt(event)));
    canvas.addEventListener("mousemove", (event) => {
      const block = this.blockAt(event);
      canvas.title = block ? `${block.name}, ${bytesText(block.bytes)}` : "";
      canvas.style.cursor = block ? "pointer" : "";
    });
    canvas.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.choose(this.blocks[this.blocks.findIndex(({ index }) => selection.tensors.has(index)) + step]);
    });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  choose(block) {
    if (block) selection.set("tensor", block.index);
  }

  /** [x, y, width, height] of these kernels and bytes. */
  rectangle({ first, last, offset, bytes }) {
    const across = (this.width - MARGIN.left - MARGIN.right) / report.kernels.length;
    const up = (this.bottom - MARGIN.top) / this.height;
    const height = Math.max(bytes * up, 2);
    return [MARGIN.left + first * across, this.bottom - offset * up - height, Math.max((last - first + 1) * across, 1), height];
  }

  blockAt({ offsetX, offsetY }) {
    return this.blocks.findLast((block) => {
      const [x, y, width, height] = this.rectangle(block);
      return offsetX >= x && offsetX <= x + width && offsetY >= y && offsetY <= y + height;
    });
  }

  /** A canvas knows nothing of the theme's variables, so the page resolves them. */
  colour(name) {
    this.canvas.style.color = `var(--${name})`;
    return getComputedStyle(this.canvas).color;
  }

  draw() {
    const { clientWidth, clientHeight } = this.canvas;
    this.width = clientWidth;
    this.bottom = clientHeight - MARGIN.bottom;
    this.canvas.width = clientWidth * devicePixelRatio;
    this.canvas.height = clientHeight * devicePixelRatio;
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.fillStyle = this.colour("faint");
    if (!this.blocks.length) {
      const isDynamic = report.kernels.length && report.activation_bytes === null;
      return pen.fillText(isDynamic ? "Activations are sized at each call." : "No activation is kept on the GPU.", 10, 22);
    }
    this.drawAxes(pen);

    for (const [isRelated, fill, edge] of [[false, "gpu-fill", "gpu"], [true, "selected", "accent"]]) {
      pen.fillStyle = this.colour(fill);
      pen.strokeStyle = this.colour(edge);
      for (const block of this.blocks.filter(({ index }) => selection.tensors.has(index) === isRelated)) {
        pen.fillRect(...this.rectangle(block));
        pen.strokeRect(...this.rectangle(block));
      }
    }
    for (const kernel of selection.kernels) {
      const [x, , width] = this.rectangle({ first: kernel, last: kernel, offset: 0, bytes: 0 });
      pen.fillStyle = pen.strokeStyle;
      pen.fillRect(x, this.bottom + 1, width, 3);
    }
  }

  drawAxes(pen) {
    const right = this.width - MARGIN.right;
    const label = (text, x, y, align) => Object.assign(pen, { textAlign: align }).fillText(text, x, y);
    label(bytesText(this.height), MARGIN.left - 6, MARGIN.top + 8, "right");
    label("offset", MARGIN.left - 6, (MARGIN.top + this.bottom) / 2 + 4, "right");
    label("0", MARGIN.left - 6, this.bottom, "right");
    label("kernel 0", MARGIN.left, this.bottom + 18, "left");
    label("time →", (MARGIN.left + right) / 2, this.bottom + 18, "center");
    label(`kernel ${report.kernels.length - 1}`, right, this.bottom + 18, "right");
    pen.strokeStyle = this.colour("rule");
    pen.strokeRect(MARGIN.left, MARGIN.top, right - MARGIN.left, this.bottom - MARGIN.top);
  }
}
