/** Keeps the window's scroll position while a page's parts load, which makes it shorter for a moment. */
import { recall, remember } from "./memory";

const root = document.documentElement;
let heldAt = 0;
/** The element that a link named. It stays at the top as the parts above it load, until the user acts. */
let target: { id: string; scrollY: number } | null = null;

/** Makes the page long enough to be scrolled to `top`, whatever it holds. */
function hold(top: number): void {
  heldAt = top;
  document.body.style.minHeight = `calc(100% + ${top}px)`;
}

export function noteScroll(): void {
  remember("scroll", scrollY);
}

function showTarget(): void {
  if (!target) return;
  document.getElementById(target.id)?.scrollIntoView();
  target.scrollY = scrollY;
}

/** Goes to where the reader left the page; else to the element that the address names, or to the top. */
export function restoreScroll(): void {
  const left = recall<number>("scroll");
  const top = left ?? 0;
  target = left === undefined && location.hash ? { id: location.hash.slice(1), scrollY: 0 } : null;
  requestAnimationFrame(showTarget);
  hold(top);
  // The browser would move along with whatever is on screen, as the parts above it load.
  root.style.overflowAnchor = "none";
  scrollTo(0, top);
}

history.scrollRestoration = "manual";
new ResizeObserver(showTarget).observe(document.body);
addEventListener("scroll", () => {
  noteScroll();
  if (scrollY !== target?.scrollY) target = null;
  if (scrollY < heldAt) hold(scrollY);
});
for (const name of ["wheel", "pointerdown", "keydown"]) {
  const release = () => {
    root.style.overflowAnchor = "";
    target = null;
  };
  addEventListener(name, release, { passive: true });
}
