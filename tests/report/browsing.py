"""What the page's tests read from a browser."""

from collections.abc import Callable
from typing import Any

from playwright.sync_api import Page

Visit = Callable[..., Page]

# Each text that reaches past the screen, or past a box around it that hides or scrolls.
CUT_OFF = """(root) => {
  const found = [];
  const walker = document.createTreeWalker(root ?? document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode());) {
    const parent = node.parentElement, range = document.createRange();
    if (!node.data.trim() || !parent.checkVisibility()) continue;
    if (parent.closest(".spoken, select, #js-plotly-tester")) continue;
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    const boxes = [{ left: 0, right: document.documentElement.clientWidth }];
    for (let each = parent; each; each = each.parentElement) {
      if (getComputedStyle(each).overflowX !== "visible") boxes.push(each.getBoundingClientRect());
    }
    if (boxes.some((box) => text.left < box.left - 1 || text.right > box.right + 1)) {
      found.push(node.data);
    }
  }
  return found;
}"""


def drawn(page: Page, where: str, place: int = 0) -> Any:
    """The traces and layout of a plot, once it is in view and has points."""
    area = page.locator(f"{where} .plot").nth(place)
    area.scroll_into_view_if_needed()
    area.locator(".scatterlayer .point").first.wait_for(state="attached")
    return area.evaluate("area => ({ traces: area.data, layout: area.layout })")
