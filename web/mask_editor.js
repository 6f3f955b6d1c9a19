// Opens Load Picture's image in the mask editor upright, in sRGB and with an empty mask.
// ComfyUI's /view drops the orientation and passes transparency as the mask, and the editor has no hook for its URL.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { registerNodeExtension, hideWidget, findWidget } from "./hooks.js";

const LOADER = "MStyleLoadImage";
const EDITOR_PREFIX = "clipspace"; // of each file that the editor saves

registerNodeExtension("mask_editor", LOADER, (node) => hideWidget(findWidget(node, "source")));

const getApiURL = api.apiURL.bind(api);
api.apiURL = (route) => getApiURL(redirectEditorRequest(route) ?? route);

/** If the editor requests the unedited file of a `LOADER`, records it in `source` and returns mstyle's route. */
function redirectEditorRequest(route) {
  if (!route.startsWith("/view?") || !document.querySelector(".mask-editor-dialog")) return null;
  const { filename, subfolder, type = "input" } = Object.fromEntries(new URLSearchParams(route.slice("/view?".length)));
  if (!filename || filename.startsWith(EDITOR_PREFIX)) return null;
  const path = subfolder ? `${subfolder}/${filename}` : filename;
  const image = `${path} [${type}]`;
  const names = type === "input" ? [path, image] : [image];
  const nodes = app.canvas.graph.nodes.filter((node) => names.includes(findWidget(node, "image")?.value));
  const selectedNodes = nodes.filter((node) => node.selected);
  const loaders = selectedNodes.length ? selectedNodes : nodes;
  if (!loaders.length || loaders.some((node) => node.type !== LOADER)) return null;
  for (const loader of loaders) findWidget(loader, "source").value = image;
  return `/mstyle/editor_image?${new URLSearchParams({ image, filename })}`; // the editor requires `filename`
}
