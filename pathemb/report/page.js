// Names reach the page only as text nodes and canvas text, never as markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("map");
const pen = canvas.getContext("2d");
const nodes = data.types
  .flatMap((type) => type.keys.map((key) => ({ key, type })))
  .map((node, n) => ({ ...node, x: data.places[n][0], y: data.places[n][1] }));
const extent = (axis) => nodes.reduce((most, node) => Math.max(most, node[axis]), 0);
const view = { x: extent("x") / 2, y: extent("y") / 2, zoom: 0.94 };
let found = [];
let hovered = null;

const scale = () => view.zoom * Math.min(canvas.clientWidth, canvas.clientHeight);
const onScreen = (node, by = scale(), width = canvas.clientWidth, height = canvas.clientHeight) =>
  [width / 2 + (node.x - view.x) * by, height / 2 + (node.y - view.y) * by];
const shown = () => nodes.filter((node) => !node.type.hidden);

function draw() {
  const frame = [scale(), canvas.clientWidth, canvas.clientHeight];
  canvas.width = frame[1] * devicePixelRatio;
  canvas.height = frame[2] * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.globalAlpha = found.length ? 0.25 : 0.7;
  for (const node of shown()) {
    pen.fillStyle = node.type.colour;
    pen.fillRect(...onScreen(node, ...frame).map((at) => at - 1.5), 3, 3);
  }
  pen.globalAlpha = 1;
  pen.font = "13px system-ui, sans-serif";
  for (const node of hovered ? [...found, hovered] : found) {
    const [x, y] = onScreen(node, ...frame);
    pen.fillStyle = node.type.colour;
    pen.fillRect(x - 4, y - 4, 8, 8);
    pen.fillStyle = getComputedStyle(canvas).color;
    if (node === hovered || found.length <= 12) pen.fillText(node.key, x + 8, y + 4);
  }
}

byId("search").addEventListener("input", ({ target }) => {
  const wanted = target.value.trim().toLowerCase();
  found = wanted ? shown().filter((node) => node.key.toLowerCase().includes(wanted)).slice(0, 200) : [];
  byId("found").replaceChildren(...found.map((node) => {
    const entry = document.createElement("li");
    entry.textContent = node.key;
    entry.style.color = node.type.colour;
    entry.addEventListener("click", () => {
      Object.assign(view, { x: node.x, y: node.y, zoom: 8 });
      hovered = node;
      draw();
    });
    return entry;
  }));
  draw();
});

canvas.addEventListener("pointermove", (event) => {
  const frame = [scale(), canvas.clientWidth, canvas.clientHeight];
  if (event.buttons) {
    view.x -= event.movementX / frame[0];
    view.y -= event.movementY / frame[0];
  }
  hovered = shown().find((node) => {
    const [x, y] = onScreen(node, ...frame);
    return Math.hypot(x - event.offsetX, y - event.offsetY) < 4;
  });
  draw();
});

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const before = scale();
  view.zoom = Math.min(Math.max(view.zoom * Math.exp(-event.deltaY / 400), 0.5), 200);
  view.x += (event.offsetX - canvas.clientWidth / 2) * (1 / before - 1 / scale());
  view.y += (event.offsetY - canvas.clientHeight / 2) * (1 / before - 1 / scale());
  draw();
});

for (const type of data.types) {
  const label = document.createElement("label");
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: true });
  box.addEventListener("change", () => {
    type.hidden = !box.checked;
    draw();
  });
  label.style.color = type.colour;
  label.append(box, type.name);
  byId("legend").append(label);
}
byId("status").textContent =
  `${nodes.length.toLocaleString("en")} of ${data.total.toLocaleString("en")} nodes, the best linked first. ` +
  "Scroll to zoom, drag to move, and point at a node for its name.";
addEventListener("resize", draw);
draw();
