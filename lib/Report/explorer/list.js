const ROW_HEIGHT = 22;

/** A list that has elements only for the rows in view, so that its length costs nothing. */
class VirtualList {
  /**
   * `view` gives a row's children with `render(item)`, says how it is marked with `isSelected(item)`
   * and `isRelated(item)`, and reacts with `choose(item)` and `keys[name](item)`.
   */
  constructor(container, view) {
    this.container = container;
    this.view = view;
    this.items = [];
    this.cursor = -1;
    this.content = container.appendChild(element("div"));
    container.tabIndex = 0;
    container.role = "listbox";
    container.addEventListener("scroll", () => this.draw());
    container.addEventListener("keydown", (event) => this.press(event));
    container.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) this.moveTo(Number(row.dataset.position));
    });
    new ResizeObserver(() => this.draw()).observe(container);
  }

  show(items, emptyText) {
    this.items = items;
    this.emptyText = emptyText;
    this.content.style.height = items.length ? `${items.length * ROW_HEIGHT}px` : "";
    this.follow();
  }

  /** Brings the selected row into view, or else the first related one. */
  follow() {
    this.cursor = this.items.findIndex(this.view.isSelected);
    if (this.cursor < 0) this.cursor = this.items.findIndex(this.view.isRelated);
    if (this.cursor >= 0) this.reveal(this.cursor);
    this.draw();
  }

  reveal(position) {
    const { scrollTop, clientHeight } = this.container;
    const top = position * ROW_HEIGHT;
    const nearest = Math.min(Math.max(scrollTop, top + ROW_HEIGHT - clientHeight), top);
    const isStep = Math.abs(nearest - scrollTop) <= ROW_HEIGHT;
    this.container.scrollTop = isStep ? nearest : top - clientHeight / 3;
  }

  moveTo(position) {
    if (this.items.length)
      this.view.choose(this.items[Math.min(Math.max(position, 0), this.items.length - 1)]);
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor(this.container.clientHeight / ROW_HEIGHT);
    const item = this.items[this.cursor];
    const step = item !== undefined && this.view.isSelected(item) ? 1 : 0;
    const target = {
      ArrowDown: this.cursor + step,
      ArrowUp: this.cursor - step,
      PageDown: this.cursor + page,
      PageUp: this.cursor - page,
      Home: 0,
      End: this.items.length - 1,
    }[event.key];
    if (target !== undefined) this.moveTo(target);
    else if (item !== undefined && this.view.keys[event.key]) this.view.keys[event.key](item);
    else return;
    event.preventDefault();
  }

  draw() {
    const { scrollTop, clientHeight } = this.container;
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    const visible = this.items.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 1);
    this.content.replaceChildren(...visible.map((item, i) => this.row(item, first + i)));
    if (!this.items.length) this.content.append(element("p", "empty", this.emptyText ?? ""));
    this.container.setAttribute("aria-activedescendant", `${this.container.id}-${this.cursor}`);
  }

  row(item, position) {
    const row = element("div", "row", this.view.render(item));
    row.id = `${this.container.id}-${position}`;
    row.role = "option";
    row.title = row.querySelector(".text").textContent;
    row.dataset.position = position;
    row.ariaPosInSet = position + 1;
    row.ariaSetSize = this.items.length;
    row.ariaSelected = this.view.isSelected(item);
    row.classList.toggle("related", this.view.isRelated(item));
    row.style.top = `${position * ROW_HEIGHT}px`;
    row.style.height = `${ROW_HEIGHT}px`;
    return row;
  }
}
