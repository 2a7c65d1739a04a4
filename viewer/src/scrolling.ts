/** Keeps the window's scroll position while a page's parts load, which makes it shorter for a moment. */
import { recall, remember } from "./memory";

const root = document.documentElement;
let heldAt = 0;

/** Makes the page long enough to be scrolled to `top`, whatever it holds. */
function hold(top: number): void {
  heldAt = top;
  document.body.style.minHeight = `calc(100% + ${top}px)`;
}

export function noteScroll(): void {
  remember("scroll", scrollY);
}

export function restoreScroll(): void {
  const top = recall<number>("scroll") ?? 0;
  hold(top);
  // The browser would move along with whatever is on screen, as the parts above it load.
  root.style.overflowAnchor = "none";
  scrollTo(0, top);
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => {
  noteScroll();
  if (scrollY < heldAt) hold(scrollY);
});
for (const name of ["wheel", "pointerdown", "keydown"]) {
  addEventListener(name, () => (root.style.overflowAnchor = ""), { passive: true });
}
