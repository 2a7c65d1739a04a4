"""The browser's side of the collector. `assets/` is built from the TypeScript in the repository's viewer/ folder."""
