// Texts on the page that are cut off, squeezed, too small, or lie over others. Each comes with what is wrong.
() => {
  const found = [], boxes = [], root = document.querySelector("dialog") ?? document.body;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), range = document.createRange();

  /** The part of a line that can be seen now. What a scrollbar can bring into view is not cut off. */
  function seen(line, element, say) {
    let { left, right, top, bottom } = line;
    for (let each = element; each !== root.parentElement; each = each.parentElement) {
      const style = getComputedStyle(each), box = each.getBoundingClientRect();
      const isOut = left < box.left - 1 || right > box.right + 1;
      if (/auto|scroll/.test(style.overflowX)) [left, right, top, bottom] = [Math.max(left, box.left), Math.min(right, box.right), Math.max(top, box.top), Math.min(bottom, box.bottom)];
      else if (style.overflowX !== "visible" && (isOut || bottom > box.bottom + 1)) say("cut off");
      else if (isOut && each.matches("body, .card, button, td, th, .notice")) say("out of its box");
      if (left >= right || top >= bottom) return null;
    }
    return { left, right, top, bottom };
  }

  while (walker.nextNode()) {
    const node = walker.currentNode, element = node.parentElement, text = node.data.trim(), say = (what) => found.push(`${what}: ${text.slice(0, 60)}`);
    if (!text || !element.checkVisibility() || element.closest("option, title, textarea, #news")) continue;
    range.selectNodeContents(node);
    const lines = [...range.getClientRects()].filter(({ width }) => width > 0);
    if (lines.length > 2 && text.length / lines.length < 9) say("squeezed");
    if (lines.some(({ height }) => height < 9) && getComputedStyle(element).writingMode === "horizontal-tb") say("tiny");
    for (const line of lines) {
      const box = seen(line, element, say);
      if (box) boxes.push({ ...box, node, say });
    }
  }
  boxes.sort((a, b) => a.top - b.top).forEach((a, i) => {
    for (let j = i + 1; j < boxes.length && boxes[j].top < a.bottom - 3; j++) {
      const b = boxes[j];
      if (b.node !== a.node && Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2) a.say(`under “${b.node.data.slice(0, 30)}”`);
    }
  });
  if (document.documentElement.scrollWidth > innerWidth) found.push("the page is wider than the window");
  return [...new Set(found)];
}
