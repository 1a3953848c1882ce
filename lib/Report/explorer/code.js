// Shows the code of the first kernel that the selection touches.

const TOKENS = {
  glsl: new RegExp(
    "(?<comment>//.*)|(?<literal>\\b\\d[\\w.]*)|(?<keyword>^#\\w+|\\b(?:layout|uniform|buffer|shared|" +
      "const|precise|readonly|writeonly|if|else|for|while|return|void|bool|u?int|float|[biu]?vec\\d)\\b)",
    "gm",
  ),
  spirv: /(?<comment>;.*)|(?<keyword>\bOp\w+)/g,
};
const ENTRY_POINTS = { glsl: /^void main\b/m, spirv: /= OpFunction / };
/** Longer code is shown plain, since an element for each token would be slow. */
const MOST_HIGHLIGHTED = 60000;

function highlighted(text, language) {
  if (text.length > MOST_HIGHLIGHTED) return [text];
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS[language])) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    parts.push(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

/** Declarations and helpers fill the first screens, and look alike in every kernel. */
function offsetOfEntryPoint(text, language) {
  const start = Math.max(text.search(ENTRY_POINTS[language]), 0);
  const linesAbove = text.slice(0, start).split("\n").length - 1;
  return linesAbove * parseFloat(getComputedStyle(byId("code")).lineHeight);
}

function whyNoCode() {
  if (selection.kind !== "node") return "Select a node or a kernel to see its code.";
  return {
    cpu: "This node runs on the CPU, so it has no kernel.",
    folded: "This node leaves no work for run time, so it has no kernel.",
  }[report.nodes[selection.item].placement] ?? "This node has no kernel.";
}

class CodePane {
  constructor() {
    this.language = "glsl";
    for (const language of Object.keys(TOKENS))
      byId(`show-${language}`).addEventListener("click", () => this.update(language));
  }

  update(language = this.language) {
    this.language = language;
    for (const name of Object.keys(TOKENS)) byId(`show-${name}`).ariaPressed = name === language;
    const [index] = selection.kernels;
    const kernel = report.kernels[index];
    const text = kernel && report.shaders[kernel.shader][language];
    byId("code-title").textContent = kernel ? `kernel ${index}: ${kernel.name}` : "";
    if (text && text === this.text) return;
    this.text = text;
    byId("code").replaceChildren(text ? element("div", "", highlighted(text, language)) : note(whyNoCode()));
    byId("code").scrollTo(0, text ? offsetOfEntryPoint(text, language) : 0);
  }
}
