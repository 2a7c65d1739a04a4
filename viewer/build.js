// Builds the viewer into the Python package, or into the folder given as an argument.
import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const here = import.meta.dirname;
const outdir = resolve(process.argv[2] ?? join(here, "../collector/triton_trace_collector/server/viewer/assets"));

const { metafile } = await build({
  absWorkingDir: here,
  entryPoints: [
    { in: "src/main.tsx", out: "viewer" },
    { in: "src/styles/index.css", out: "viewer" },
    { in: "src/icon.svg", out: "icon" },
  ],
  loader: { ".svg": "copy" },
  outdir,
  bundle: true,
  minify: true,
  lineLimit: 400,
  format: "esm",
  target: ["chrome123", "firefox120", "safari17.5"],
  legalComments: "none",
  metafile: true,
});

const packages = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/^node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? [],
);
const notices = [...new Set(packages)].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(join(here, folder, "package.json"), "utf8"));
  return `${name} ${version}\n\n${readFileSync(join(here, folder, "LICENSE"), "utf8").trim()}\n`;
});
writeFileSync(join(outdir, "LICENSES.txt"), notices.join("\n----\n\n"));
