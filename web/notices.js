// Displays the messages of a node's latest execution: notices, or the name of a saved file.
import { callAfter, registerNodeExtension, updateLayout, disableSerialisation } from "./hooks.js";

const LINE_HEIGHT = 16;
const CHARACTER_WIDTH = 7; // approximate, in pixels

registerNodeExtension("notices", "MStyle", (node) => {
  let noticeWidget = null;

  function removeNotice() {
    if (noticeWidget) updateLayout(node, () => node.removeWidget(noticeWidget));
    noticeWidget = null;
  }

  callAfter(node, "onExecutionStart", removeNotice);
  callAfter(node, "onExecuted", (output) => {
    removeNotice();
    const { text = [], notices = [] } = output ?? {};
    const lines = [...new Set([...text, ...notices])].flatMap((message) => message.split("\n"));
    if (lines.length) updateLayout(node, () => (noticeWidget = addTextWidget(node, lines, notices.length > 0)));
  });
});

function addTextWidget(node, lines, isNotice) {
  const box = document.createElement("div");
  box.className = "mstyle-notice";
  box.textContent = lines.join("\n");
  box.style.cssText = `font: 12px/${LINE_HEIGHT}px sans-serif; white-space: pre-wrap; overflow-wrap: break-word;
    overflow-y: auto; padding: 0 6px; border-left: 3px solid ${isNotice ? "orange" : "grey"};
    color: var(--input-text); user-select: text`;
  const countRows = () =>
    lines.reduce((sum, line) => sum + Math.ceil((line.length * CHARACTER_WIDTH) / (node.size[0] - 35)), 0);
  const getHeight = () => LINE_HEIGHT * Math.min(countRows(), 10) + 20;
  const options = { getMinHeight: getHeight, getMaxHeight: getHeight };
  return disableSerialisation(node.addDOMWidget("notice", "mstyle_notice", box, options));
}
