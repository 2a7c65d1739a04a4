/** Light or dark: the system's choice, until the user makes one. */

const KEY = "triton-trace.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

function stored(): string | null {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null; // storage is blocked
  }
}

const systemTheme = () => (system.matches ? "dark" : "light");

function apply(theme: string): void {
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event("themechange"));
}

export function toggleTheme(): void {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  apply(theme);
  try {
    if (theme === systemTheme()) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, theme);
  } catch {
    // the choice then lasts for this page only
  }
}

apply(stored() ?? systemTheme());
system.addEventListener("change", () => apply(stored() ?? systemTheme()));
