// ComfyUI zooms out until all of a template fits. This shows only its note, inputs and result, at a readable size.
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "mstyle.opening",
  afterConfigureGraph() {
    const bounds = app.graph.extra?.mstyle_opening;
    if (!bounds) return;
    delete app.graph.extra.mstyle_opening; // so that later loads restore the user's view
    app.canvas.ds.fitToBounds(bounds, { zoom: 0.88 });
  },
});
