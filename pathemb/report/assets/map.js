// The picture of the map: drawing it, moving it, and finding the node at a place on it.

const OPENING_SPAN = 1.08; // The nodes lie in the unit square.
const LONGEST_LABEL = 28;
const LABEL_HEIGHT = 18;
const LETTER_WIDTH = 7;
const PIXELS_FOR_A_LABEL = 22000; // So much of the map's area goes to each name.
// WebGL moves thousands of points smoothly, but not every browser has it.
const DOTS = document.createElement("canvas").getContext("webgl") ? "scattergl" : "scatter";

/** Plotly reads tags and entities in its texts. */
const asPlotlyText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function shortened(name) {
  const letters = [...name];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : name;
}

class NodeMap {
  constructor(element) {
    this.element = element;
    this.nodes = [];
    this.named = [];
  }

  /** The first `nodes` lie on top. `marked` ones stand out from the rest, and `chosen` is joined to them. */
  async draw(nodes, colourOf, marked, chosen) {
    const isNew = !this.element.layout;
    const prominent = chosen ? [chosen, ...marked] : marked;
    this.nodes = nodes;
    this.named = prominent.length ? prominent : nodes;
    const dots = (some, name, marker) => ({
      type: DOTS,
      mode: "markers",
      name,
      x: some.map((node) => node.x),
      y: some.map((node) => node.y),
      marker: { color: some.map(colourOf), ...marker },
    });
    const ink = themeColour("ink");
    const traces = [dots([...nodes].reverse(), "nodes", { size: nodes.length > 3000 ? 4 : 7, opacity: marked.length ? 0.4 : 1 })];
    if (chosen) {
      const spokes = (axis) => marked.flatMap((node) => [chosen[axis], node[axis]]);
      traces.push({ type: DOTS, mode: "lines", x: spokes("x"), y: spokes("y"), line: { color: ink, width: 1 } });
    }
    traces.push(dots(marked, "marked", { size: 10, line: { color: ink, width: 1.5 } }));
    if (chosen) traces.push(dots([chosen], "chosen", { size: 16, line: { color: ink, width: 2.5 } }));

    const { xRange, yRange, annotations } = this.framing(isNew ? this.openingView : this.view);
    const layout = {
      margin: { l: 0, r: 0, t: 0, b: 0 },
      xaxis: { visible: false, range: xRange },
      yaxis: { visible: false, range: yRange, scaleanchor: "x" },
      annotations,
      dragmode: "pan",
      hovermode: false, // Among overlapping dots Plotly may not pick the nearest, so nodeAt does.
    };
    const config = { displayModeBar: false, scrollZoom: false, doubleClick: false, showTips: false, responsive: true };
    await Plotly.react(this.element, traces, themed(layout), config);
    if (!isNew) return;
    this.element.on("plotly_relayout", (changes) => {
      const wasDragged = !("annotations" in changes);
      if (wasDragged) Plotly.relayout(this.element, { annotations: this.labels(this.view) });
    });
  }

  /** The axes' ranges and the names for a view. */
  framing(view) {
    const halfWidth = (view.pixel * this.element.clientWidth) / 2;
    const halfHeight = (view.pixel * this.element.clientHeight) / 2;
    return {
      xRange: [view.x - halfWidth, view.x + halfWidth],
      yRange: [view.y - halfHeight, view.y + halfHeight],
      annotations: this.labels(view),
    };
  }

  /** Names for the first nodes in sight, as far as they do not collide. */
  labels({ x, y, pixel }) {
    const { clientWidth, clientHeight } = this.element;
    const labels = [];
    for (const node of this.named) {
      if (labels.length * PIXELS_FOR_A_LABEL > clientWidth * clientHeight) break;
      const across = (node.x - x) / pixel;
      const up = (node.y - y) / pixel + LABEL_HEIGHT;
      if (Math.abs(across) > clientWidth / 2 || Math.abs(up) > (clientHeight - LABEL_HEIGHT) / 2) continue;
      const text = shortened(node.name);
      const halfWidth = (LETTER_WIDTH * text.length) / 2 + 4;
      const collides = (other) =>
        Math.abs(other.across - across) < other.halfWidth + halfWidth && Math.abs(other.up - up) < LABEL_HEIGHT + 4;
      const fits = Math.abs(across) + halfWidth < clientWidth / 2;
      if (fits && !labels.some(collides)) labels.push({ node, text, across, up, halfWidth });
    }
    const style = { showarrow: false, yshift: LABEL_HEIGHT, bgcolor: themeColour("page"), opacity: 0.88, font: { size: 12 } };
    return labels.map(({ node, text }) => ({ x: node.x, y: node.y, text: asPlotlyText(text), ...style }));
  }

  /** The middle of the view, and how much of the map one pixel covers. */
  get view() {
    const [left, right] = this.element.layout.xaxis.range;
    const [bottom, top] = this.element.layout.yaxis.range;
    return { x: (left + right) / 2, y: (bottom + top) / 2, pixel: (right - left) / this.element.clientWidth };
  }

  set view(view) {
    const { xRange, yRange, annotations } = this.framing(view);
    Plotly.relayout(this.element, { "xaxis.range": xRange, "yaxis.range": yRange, annotations });
  }

  get openingView() {
    return { x: 0.5, y: 0.5, pixel: OPENING_SPAN / this.shorterSide };
  }

  get shorterSide() {
    return Math.min(this.element.clientWidth, this.element.clientHeight);
  }

  /** The point `fixed` stays where it is on the screen. */
  zoom(factor, fixed = this.view) {
    const { x, y, pixel } = this.view;
    const span = Math.min(Math.max((pixel * this.shorterSide) / factor, 0.002), 3);
    const ratio = span / this.shorterSide / pixel;
    this.view = { x: fixed.x + (x - fixed.x) * ratio, y: fixed.y + (y - fixed.y) * ratio, pixel: pixel * ratio };
  }

  pan(rightward, upward) {
    const { x, y, pixel } = this.view;
    this.view = { x: x + rightward * pixel, y: y + upward * pixel, pixel };
  }

  /** Put a node in the middle, with some others in sight. */
  centreOn(node, others) {
    const reach = Math.max(0.03, ...others.flatMap(({ x, y }) => [Math.abs(x - node.x), Math.abs(y - node.y)]));
    this.view = { x: node.x, y: node.y, pixel: (2.3 * reach) / this.shorterSide };
  }

  placeOf(event) {
    const box = this.element.getBoundingClientRect();
    const { x, y, pixel } = this.view;
    return {
      x: x + (event.clientX - box.left - box.width / 2) * pixel,
      y: y - (event.clientY - box.top - box.height / 2) * pixel,
    };
  }

  /** The nearest node to a place, if one is within so many pixels. */
  nodeAt(place, pixels) {
    let nearest = null;
    let least = pixels * this.view.pixel;
    for (const node of this.nodes) {
      const distance = Math.hypot(node.x - place.x, node.y - place.y);
      if (distance < least) {
        nearest = node;
        least = distance;
      }
    }
    return nearest;
  }
}
