// Helpers common to the pack's scripts.
import { app } from "../../scripts/app.js";

/** Calls `setUp` with each new node whose id starts with `idPrefix`. */
export function registerNodeExtension(name, idPrefix, setUp) {
  app.registerExtension({
    name: `mstyle.${name}`,
    nodeCreated(node) {
      if (node.comfyClass?.startsWith(idPrefix)) setUp(node);
    },
  });
}

/** Calls `listener` after a method, which other packs may wrap too. */
export function callAfter(owner, method, listener) {
  const original = owner[method];
  owner[method] = function (...args) {
    const result = original?.apply(this, args);
    listener(...args);
    return result;
  };
}

export const findWidget = (node, name) => node.widgets?.find((widget) => widget.name === name);

export const isConnected = (node, name) => node.inputs.some((input) => input.name === name && input.link != null);

/** Excludes a display-only widget from the prompt and from workflows, which store widgets by position. */
export function disableSerialisation(widget) {
  widget.serialize = widget.options.serialize = false;
  return widget;
}

/** Hides a widget that only a script writes. Its value is still saved and sent with the prompt. */
export function hideWidget(widget) {
  widget.hidden = widget.options.hidden = true;
  return widget;
}

/** Calls `change`, which shows or hides widgets, and resizes `node` to preserve its extra height. */
export function updateLayout(node, change) {
  const extraHeight = Math.max(node.size[1] - node.computeSize()[1], 0);
  change();
  node.setSize([node.size[0], node.computeSize()[1] + extraHeight]);
  node.setDirtyCanvas(true, true);
}
