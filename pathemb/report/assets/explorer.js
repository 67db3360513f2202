// The map's controls and lists. All of them show one state, so they cannot disagree.
// Names reach the page only as text nodes, never as markup.

const MATCHES_AT_ONCE = 50;
const MOST_MARKED = 2000;
const POINTER_REACH = { mouse: 10, pen: 16, touch: 24 };
const ZOOM_STEP = 1.6;
const PAN_STEP = 60;
const TYPING_PAUSE_MS = 250;
const UNCOLOURED = "rgba(128,128,128,0.3)";

// Nodes that are not on the map are there only as the neighbours of others.
const allNodes = data.types.flatMap((type) => {
  const nodes = type.keys.map((key, row) => ({ type, row, key, name: type.names?.[row] ?? key }));
  type.places.forEach(([x, y], row) => Object.assign(nodes[row], { x, y, isOnMap: true }));
  type.nodes = nodes;
  return nodes;
});
// Each type lists its best-linked nodes first. This order mixes the types, so that none covers the others.
const obscurity = (node) => node.row / node.type.places.length;
const mapped = allNodes.filter((node) => node.isOnMap).sort((a, b) => obscurity(a) - obscurity(b));
const map = new NodeMap(byId("map"));
const state = { hiddenTypes: new Set(), colouring: null, matches: [], matchLimit: MATCHES_AT_ONCE, chosen: null };

const isShown = (node) => !state.hiddenTypes.has(node.type);
const counted = (count, one, several) => `${count.toLocaleString("en")} ${count === 1 ? one : several}`;
const neighboursOf = (node) => node.type.neighbours[node.row].map((row) => node.type.nodes[row]);

function groupOf(node, colouring) {
  return colouring.node_type === node.type.name ? colouring.groups[colouring.group_of[node.row]] : undefined;
}

function colourOf(node) {
  if (!state.colouring) return node.type.colour;
  return groupOf(node, state.colouring)?.colour ?? UNCOLOURED;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const dot = element("span", { className: "swatch" });
  dot.style.background = colour;
  return dot;
}

function listEntry(node, remark) {
  const parts = [swatch(colourOf(node)), element("span", { className: "name" }, node.name), element("small", {}, remark)];
  if (!node.isOnMap) return element("li", {}, element("div", {}, ...parts));
  return element("li", {}, element("button", { type: "button", onclick: () => visit(node) }, ...parts));
}

function showMatches() {
  const query = byId("search").value.trim();
  const { matches } = state;
  const shown = matches.filter(isShown);
  const listed = shown.slice(0, state.matchLimit);
  const sentences = [];
  if (query) sentences.push(shown.length ? `${counted(shown.length, "match", "matches")}.` : `No node matches “${query}”.`);
  if (listed.length < shown.length) sentences.push(`The best ${listed.length} are listed.`);
  if (shown.length < matches.length) {
    sentences.push(`Hidden types have ${counted(matches.length - shown.length, "match", "matches")}.`);
  }
  if (query && mapped.length < data.node_count) sentences.push("Only the nodes on the map are searched.");
  byId("match-count").textContent = sentences.join(" ");
  byId("found").replaceChildren(...listed.map((node) => listEntry(node, node.type.name)));
  byId("more").hidden = listed.length === shown.length;
}

function showChosen() {
  const node = state.chosen;
  byId("chosen").hidden = !node;
  byId("invitation").hidden = Boolean(node);
  if (!node) return;
  const facts = [node.name === node.key ? node.type.name : `${node.type.name} ${node.key}`];
  for (const colouring of data.colourings) {
    const group = groupOf(node, colouring);
    if (group && !group.is_remainder) facts.push(`${colouring.title}: ${group.name}`);
  }
  facts.push(`The model's nearest ${node.type.name} nodes, with their cosines:`);
  byId("chosen-name").textContent = node.name;
  byId("chosen-details").textContent = facts.join(". ");
  const entries = neighboursOf(node).map((neighbour, place) => {
    const cosine = node.type.cosines[node.row][place].toFixed(2);
    return listEntry(neighbour, neighbour.isOnMap ? cosine : `${cosine}, not on the map`);
  });
  byId("neighbours").replaceChildren(...entries);
}

function showLegend() {
  for (const dot of byId("types").querySelectorAll(".swatch")) dot.hidden = Boolean(state.colouring);
  const groups = state.colouring?.groups ?? [];
  byId("groups").replaceChildren(...groups.map((group) => element("li", {}, swatch(group.colour), group.name)));
}

let pendingDraw;

function showMap() {
  clearTimeout(pendingDraw);
  const matches = state.matches.filter(isShown);
  const marked = state.chosen ? neighboursOf(state.chosen).filter((node) => node.isOnMap) : matches;
  const nodes = mapped.filter(isShown);
  if (state.colouring) { // What has a colour lies on top.
    const hasColour = (node) => Number(Boolean(groupOf(node, state.colouring)));
    nodes.sort((a, b) => hasColour(b) - hasColour(a));
  }
  return map.draw(nodes, colourOf, marked.slice(0, MOST_MARKED), state.chosen);
}

function show() {
  if (state.chosen && !isShown(state.chosen)) state.chosen = null;
  showMatches();
  showChosen();
  showLegend();
  return showMap();
}

function choose(node) {
  state.chosen = node;
  return show();
}

/** Choose a node from a list. The list is then made anew, so the focus moves on to the node's neighbours. */
async function visit(node) {
  await choose(node);
  map.centreOn(node, neighboursOf(node).filter((neighbour) => neighbour.isOnMap));
  byId("chosen-name").focus({ preventScroll: true });
  byId("map-frame").scrollIntoView({ block: "nearest" });
}

async function reset() {
  byId("search").value = "";
  state.matches = [];
  state.hiddenTypes.clear();
  for (const box of byId("types").querySelectorAll("input")) box.checked = true;
  await choose(null);
  map.view = map.openingView;
}

function showTip(event) {
  const node = event.buttons ? null : map.nodeAt(map.placeOf(event), POINTER_REACH.mouse);
  const tip = byId("tip");
  tip.hidden = !node;
  if (!node) return;
  tip.replaceChildren(element("b", {}, node.name), ` ${node.type.name}`);
  const box = map.element.getBoundingClientRect();
  const x = event.clientX - box.left;
  const y = event.clientY - box.top;
  tip.style.left = `${x < box.width / 2 ? x + 12 : x - 12 - tip.offsetWidth}px`;
  tip.style.top = `${y < box.height / 2 ? y + 12 : y - 12 - tip.offsetHeight}px`;
}

function chooseOnTap(press) {
  // Plotly covers the page while a button is down, so the release does not reach the map.
  const onRelease = (release) => {
    const isTap = Math.hypot(release.clientX - press.clientX, release.clientY - press.clientY) < 6;
    if (!isTap) return;
    const node = map.nodeAt(map.placeOf(press), POINTER_REACH[press.pointerType] ?? POINTER_REACH.mouse);
    setTimeout(() => choose(node)); // Once Plotly has finished with the press.
  };
  if (press.button === 0) addEventListener("pointerup", onRelease, { once: true, capture: true });
}

function zoomOnWheel(event) {
  if (!event.ctrlKey && !event.metaKey) return; // The page scrolls. A pinch on a touchpad comes with ctrlKey.
  event.preventDefault();
  map.zoom(Math.exp(-event.deltaY / 200), map.placeOf(event));
}

const MAP_KEYS = {
  ArrowLeft: () => map.pan(-PAN_STEP, 0),
  ArrowRight: () => map.pan(PAN_STEP, 0),
  ArrowUp: () => map.pan(0, PAN_STEP),
  ArrowDown: () => map.pan(0, -PAN_STEP),
  "+": () => map.zoom(ZOOM_STEP),
  "=": () => map.zoom(ZOOM_STEP),
  "-": () => map.zoom(1 / ZOOM_STEP),
  Enter: () => choose(map.nodeAt(map.view, Infinity)),
  Escape: () => choose(null),
  Home: reset,
};

function actOnKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !(event.key in MAP_KEYS)) return;
  event.preventDefault();
  MAP_KEYS[event.key]();
}

function addTypeBox(type) {
  const box = element("input", { type: "checkbox", checked: true });
  box.addEventListener("change", () => {
    if (box.checked) state.hiddenTypes.delete(type);
    else state.hiddenTypes.add(type);
    show();
  });
  byId("types").append(element("label", {}, box, swatch(type.colour), type.name));
}

data.types.forEach(addTypeBox);
byId("colouring").append(new Option("Node type"), ...data.colourings.map((colouring) => new Option(colouring.title)));
byId("colouring-choice").hidden = !data.colourings.length;
byId("colouring").addEventListener("change", () => {
  state.colouring = data.colourings[byId("colouring").selectedIndex - 1] ?? null;
  show();
});
byId("search").addEventListener("input", () => {
  state.matches = findNodes(mapped, byId("search").value);
  state.matchLimit = MATCHES_AT_ONCE;
  state.chosen = null;
  showMatches();
  showChosen();
  clearTimeout(pendingDraw);
  pendingDraw = setTimeout(showMap, TYPING_PAUSE_MS); // Drawing for each letter would hold up the typing.
});
byId("search").addEventListener("keydown", (event) => {
  const first = byId("found").querySelector("button");
  if (!first || event.isComposing) return;
  if (event.key === "Enter") first.click();
  if (event.key === "ArrowDown") first.focus();
});
byId("more").addEventListener("click", () => {
  const firstNew = state.matchLimit;
  state.matchLimit += MATCHES_AT_ONCE;
  showMatches();
  byId("found").querySelectorAll("button")[firstNew].focus();
});
byId("zoom-in").addEventListener("click", () => map.zoom(ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => map.zoom(1 / ZOOM_STEP));
byId("reset").addEventListener("click", reset);
map.element.addEventListener("pointermove", showTip);
map.element.addEventListener("pointerleave", () => { byId("tip").hidden = true; });
map.element.addEventListener("pointerdown", chooseOnTap, { capture: true });
map.element.addEventListener("wheel", zoomOnWheel, { passive: false });
map.element.addEventListener("keydown", actOnKey);
darkMode.addEventListener("change", show);

const opening = data.colourings.findIndex((colouring) => colouring.is_task);
byId("colouring").selectedIndex = opening + 1;
state.colouring = data.colourings[opening] ?? null;
show();
