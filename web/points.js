// Find Subject's preview, on which clicks add points. They are kept as text in `include` and `exclude`.
// The hidden `clicks` widget records which points were clicked, and the signature of the image that they refer to.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import {
  callAfter,
  disableSerialisation,
  findWidget,
  hideWidget,
  isConnected,
  registerNodeExtension,
} from "./hooks.js";

const MARKER_STYLES = { include: ["#18a034", "+"], exclude: ["#e02020", "−"] };
const PASS_THROUGH_NODES = ["MStyleCutOut", "JoinImageWithAlpha", "Reroute"];
const LOADERS = ["MStyleLoadImage", "LoadImage"];
const HINT = "Click a thing to include it, and right-click to exclude it. Click a point to remove it.";
const PANEL = `
  <svg style="flex: 1 1 0; min-height: 150px; width: 100%; user-select: none; overflow: visible">
    <image style="cursor: crosshair" preserveAspectRatio="none" width="100%" height="100%"/><g/>
  </svg>
  <div style="font: 11px sans-serif; color: var(--input-text); padding-top: 4px">
    <span></span> <button style="font: inherit; cursor: pointer">Clear points</button>
  </div>`;

registerNodeExtension("points", "MStyleSubject", (node) => {
  const panel = document.createElement("div");
  panel.className = "mstyle-points";
  panel.innerHTML = PANEL;
  panel.style.cssText = "display: flex; flex-direction: column";
  const [svg, image, markers, hint, clearButton] = panel.querySelectorAll("svg, image, g, span, button");
  const clicksWidget = hideWidget(findWidget(node, "clicks"));
  let currentPreview = null; // its URL, its signature, and the width and height that points refer to
  let loaderQuery = null; // identifies the upstream loader's file at the last poll
  let hasUnrecordedClicks = false; // the workflow predates the `clicks` widget
  let updateQueue = Promise.resolve();
  let renderedState = null;
  let timer = null;

  const readPoints = (kind) => parsePoints(String(findWidget(node, kind).value));

  const getEditableKinds = () => Object.keys(MARKER_STYLES).filter((kind) => !isConnected(node, kind));
  const enqueueUpdate = (update) => (updateQueue = updateQueue.then(update).catch(console.error));

  /** Records those of `points` that `include` or `exclude` still holds as clicks on the displayed image. */
  function recordClicks(points) {
    const present = new Set(getEditableKinds().flatMap(readPoints).map(String));
    const retained = points.filter((point) => present.has(String(point)));
    clicksWidget.value = retained.length
      ? JSON.stringify({ signature: currentPreview.signature, points: retained })
      : "";
  }

  function writePoints(kind, points, newClicks = []) {
    app.canvas.emitBeforeChange(); // records an undo step
    findWidget(node, kind).value = points.join("; ");
    recordClicks(currentPreview ? [...parseClicks(clicksWidget.value), ...newClicks] : []);
    app.canvas.emitAfterChange();
    node.setDirtyCanvas(true, true);
    renderPanel();
  }

  /** Returns a Map from each recorded click, as text, to its position in `preview`, or to null for another image. */
  async function fetchClickMap(preview) {
    const clicks = clicksWidget.value;
    const pairs = clicks ? await postForm("map_clicks", { clicks, signature: preview.signature }) : [];
    if (clicks !== clicksWidget.value) return fetchClickMap(preview); // the user clicked during the request
    return new Map(pairs.map(([source, target]) => [String(source), target]));
  }

  /** Displays `preview`, and moves or removes the recorded clicks to suit it. */
  async function showPreview(preview) {
    const clickMap = await fetchClickMap(preview);
    for (const kind of getEditableKinds()) {
      const points = readPoints(kind).map((point) =>
        clickMap.has(String(point)) ? clickMap.get(String(point)) : point,
      );
      const text = points.filter(Boolean).join("; ");
      if (text !== readPoints(kind).join("; ")) findWidget(node, kind).value = text;
    }
    currentPreview = preview;
    const mappedClicks = [...clickMap.values()].filter(Boolean);
    recordClicks(hasUnrecordedClicks ? getEditableKinds().flatMap(readPoints) : mappedClicks);
    hasUnrecordedClicks = false;
    node.setDirtyCanvas(true, true);
    renderPanel();
  }

  async function showLoaderPreview(query) {
    if (query !== loaderQuery) return;
    // The request fails during an upload, and for a missing file, which the loader reports itself.
    const previewQuery = query && (await postForm("subject_preview", query).catch(() => null));
    if (query !== loaderQuery) return;
    if (previewQuery) await showPreview(parsePreview(previewQuery));
    else currentPreview = null;
  }

  /** A run can finish after the loader has changed, and its preview must not clear clicks on the newer image. */
  async function showResultPreview(preview) {
    const isAnotherImage = async (reference) => {
      const clicks = JSON.stringify({ signature: reference.signature, points: [[0, 0]] });
      return (await postForm("map_clicks", { clicks, signature: preview.signature }))[0][1] === null;
    };
    if (loaderQuery && currentPreview && (await isAnotherImage(currentPreview))) {
      await showLoaderPreview(loaderQuery); // the file may have been overwritten
      if (currentPreview && (await isAnotherImage(currentPreview))) return;
    }
    await showPreview(preview);
  }

  function renderPanel() {
    const kinds = getEditableKinds();
    const state = JSON.stringify([currentPreview, kinds, kinds.map(readPoints)]);
    if (state === renderedState) return; // the timer calls this, and replacing a hovered marker would drop its click
    renderedState = state;
    hint.textContent = currentPreview ? HINT : "Press Run to see the photo here.";
    svg.style.visibility = currentPreview ? "visible" : "hidden";
    if (!currentPreview) return;
    svg.setAttribute("viewBox", `0 0 ${currentPreview.width} ${currentPreview.height}`);
    image.setAttribute("href", currentPreview.url);
    const radius = Math.max(currentPreview.width, currentPreview.height) / 36;
    markers.innerHTML = kinds
      .flatMap((kind) => readPoints(kind).map((point, index) => renderMarker(kind, index, point, radius)))
      .join("");
  }

  function pollLoader() {
    const query = getLoaderQuery(node);
    if (query !== loaderQuery) {
      loaderQuery = query;
      enqueueUpdate(() => showLoaderPreview(query));
    }
    renderPanel();
  }

  function handleClick(event) {
    event.preventDefault();
    event.stopPropagation();
    const { kind, index } = event.target.closest("[data-kind]")?.dataset ?? {};
    if (kind) return writePoints(kind, readPoints(kind).toSpliced(index, 1));
    if (event.target !== image) return;
    const box = image.getBoundingClientRect();
    const x = Math.round(((event.clientX - box.left) / box.width) * currentPreview.width);
    const y = Math.round(((event.clientY - box.top) / box.height) * currentPreview.height);
    const clickKind = event.type === "contextmenu" || event.shiftKey ? "exclude" : "include";
    const point = [clamp(x, currentPreview.width), clamp(y, currentPreview.height)];
    writePoints(clickKind, [...readPoints(clickKind), point], [point]);
  }

  svg.onclick = svg.oncontextmenu = handleClick;
  clearButton.onclick = () => Object.keys(MARKER_STYLES).forEach((kind) => writePoints(kind, []));
  callAfter(node, "onConfigure", ({ widgets_values: values }) => {
    hasUnrecordedClicks = values?.[node.widgets.indexOf(clicksWidget)] == null;
  });
  callAfter(node, "onExecuted", (output) => {
    const [query] = output?.subject ?? [];
    if (!query) return;
    pollLoader();
    enqueueUpdate(() => showResultPreview(parsePreview(query)));
  });
  // No event signals that a loader's image changed, or that a point was typed.
  callAfter(node, "onAdded", () => (timer = setInterval(pollLoader, 500)));
  callAfter(node, "onRemoved", () => clearInterval(timer));
  disableSerialisation(node.addDOMWidget("points", "mstyle_points", panel, { getMinHeight: () => 280 }));
  node.setSize([320, node.computeSize()[1]]);
  renderPanel();
});

const clamp = (value, size) => Math.min(Math.max(value, 0), size - 1);

function parsePoints(text) {
  const numbers = text.match(/-?\d*\.?\d+/g)?.map(Number) ?? [];
  return Array.from({ length: numbers.length >> 1 }, (_, index) => numbers.slice(2 * index, 2 * index + 2));
}

function renderMarker(kind, index, [x, y], radius) {
  const [colour, sign] = MARKER_STYLES[kind];
  return `<g data-kind="${kind}" data-index="${index}"
    transform="translate(${x} ${y}) scale(${radius / 10})" cursor="pointer">
    <circle r="10" fill="${colour}" stroke="white" stroke-width="2"/>
    <text fill="white" font-size="18" text-anchor="middle" y="6">${sign}</text></g>`;
}

function parseClicks(text) {
  try {
    return [...JSON.parse(text).points];
  } catch {
    return []; // empty or malformed
  }
}

function parsePreview(query) {
  const { width, height, signature } = Object.fromEntries(new URLSearchParams(query));
  return { url: api.apiURL(`/view?${query}`), width: Number(width), height: Number(height), signature };
}

/** Returns the parameters of /mstyle/subject_preview, or null unless the image comes unchanged from a loader. */
function getLoaderQuery(node) {
  let upstream = node.getInputNode(0);
  let restoresSource = false;
  while (PASS_THROUGH_NODES.includes(upstream?.type)) {
    restoresSource ||= upstream.type === "MStyleCutOut";
    upstream = upstream.getInputNode(0);
  }
  if (!LOADERS.includes(upstream?.type) || isConnected(upstream, "image")) return null;
  const query = new URLSearchParams({ image: findWidget(upstream, "image").value });
  const source = findWidget(upstream, "source");
  if (source || restoresSource) query.set("source", source?.value ?? "");
  // The server ignores this. It changes when an upload completes, which the widget's value need not.
  query.set("option_count", findWidget(upstream, "image").options.values.length);
  return String(query);
}

async function postForm(route, parameters) {
  const response = await api.fetchApi(`/mstyle/${route}`, { method: "POST", body: new URLSearchParams(parameters) });
  if (!response.ok) throw new Error(`/mstyle/${route} returned ${response.status}: ${await response.text()}`);
  return response.json();
}
