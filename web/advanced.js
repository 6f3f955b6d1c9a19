// Collapses the advanced inputs, which ComfyUI itself does only in Nodes 2.0. An input that is in use stays visible.
import {
  callAfter,
  disableSerialisation,
  findWidget,
  isConnected,
  registerNodeExtension,
  updateLayout,
} from "./hooks.js";

registerNodeExtension("advanced", "MStyle", (node) => {
  const defaults = new Map(node.widgets?.map((widget) => [widget, widget.value]));
  const isUnused = (widget) => widget.value === defaults.get(widget) && !isConnected(node, widget.name);
  collapseAdvanced(node, isUnused);
  hideMode(node, isUnused);
  node.setSize([node.size[0], node.computeSize()[1]]);
});

function collapseAdvanced(node, isUnused) {
  const advanced = node.widgets?.filter((widget) => widget.options.advanced);
  if (!advanced?.length) return;
  const button = disableSerialisation(
    node.addWidget("button", "advanced", null, () => node.toggleAdvanced(), { canvasOnly: true }),
  );

  function updateVisibility() {
    for (const widget of advanced) widget.advanced = widget.options.advanced = isUnused(widget);
    button.label = node.showAdvanced ? "Hide advanced inputs" : "Show advanced inputs";
  }

  node.toggleAdvanced = () =>
    updateLayout(node, () => {
      node.showAdvanced = !node.showAdvanced;
      updateVisibility();
    });
  node.getLayoutWidgets = () => node.widgets.filter((widget) => node.isWidgetVisible(widget)); // or they leave gaps
  callAfter(node, "onConfigure", updateVisibility);
  updateVisibility();
}

/** Only a model file needs a mode. The bundled models are named after the modes. */
function hideMode(node, isUnused) {
  const [model, mode] = [findWidget(node, "model"), findWidget(node, "mode")];
  if (!mode) return;

  function updateVisibility() {
    mode.hidden = mode.options.hidden = isUnused(mode) && mode.options.values.includes(model.value);
  }

  callAfter(model, "callback", () => updateLayout(node, updateVisibility));
  callAfter(node, "onConfigure", updateVisibility);
  updateVisibility();
}
