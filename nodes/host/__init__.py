"""Code common to the nodes: the interface between ComfyUI and the library."""

CATEGORY, STYLES, STAGES = "mstyle", "mstyle/styles", "mstyle/stages"
