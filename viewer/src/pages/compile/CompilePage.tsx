import { useRef } from "preact/hooks";
import { always, call, useLoad } from "../../api";
import { shortId, shortName } from "../../format";
import { useKeys } from "../../keys";
import type { Compile } from "../../queries";
import { asLeft, compileUrl, go, jobUrl, url } from "../../router";
import { KernelName } from "../../ui/names";
import { Await, useTitle } from "../../ui/parts";
import { type Crumb, Shell } from "../../ui/Shell";
import { isInterpreted, PassesBadge, StatusBadge } from "../../ui/states";
import { LastEdit } from "../changes/LastEdit";
import { Lines } from "./Lines";
import { Overview } from "./Overview";
import { Passes } from "./Passes";
import { Siblings } from "./Siblings";
import { Source } from "./Source";

const CRUMB = 28;

const TABS = [
  { name: undefined, label: "Overview", View: Overview },
  { name: "passes", label: "Passes", View: Passes },
  { name: "lines", label: "Lines", View: Lines },
  { name: "source", label: "Source", View: Source },
  { name: "edit", label: "Last edit", View: LastEdit },
];

export function crumbsOf({ job, kernel, id }: Pick<Compile, "job" | "kernel" | "id">): Crumb[] {
  const own: Crumb = [shortId(id), compileUrl(id)];
  return job === null
    ? [own]
    : [[job, jobUrl(job)], [shortName(kernel, CRUMB), jobUrl(job, { tab: "compiles", kernel })], own];
}

export function CompilePage({ id, tab, query }: { id: string; tab?: string; query: URLSearchParams }) {
  // A kernel's name means its newest compile, and the page must not turn into another one while it is read.
  const shown = useRef(id);
  const loading = useLoad(id, () => call("show", { id: shown.current }), always);
  const compile = loading.value;
  shown.current = compile?.id ?? id;
  const compiled = !compile || !isInterpreted(compile);
  const tabs = TABS.filter(({ name }) => compiled || name === undefined || name === "source");
  const current = tabs.find(({ name }) => name === tab) ?? tabs[0]!;
  useTitle(`${compile?.kernel ?? id} · ${current.label}`);
  const tabUrl = (name?: string) => (name === current.name ? location.href : asLeft(compileUrl(shown.current, name)));
  useKeys(
    Object.fromEntries(tabs.map(({ name }, index) => [index + 1, () => go(tabUrl(name), { arrival: "resume" })])),
  );
  return (
    <Shell crumbs={compile ? crumbsOf(compile) : []} full={current.name !== undefined && current.name !== "edit"}>
      <Await loading={loading}>
        {(compile) => (
          <>
            <div class="compile-bar">
              <h1 class="mono">
                <KernelName name={compile.kernel} />
              </h1>
              <StatusBadge compile={compile} />
              <PassesBadge compile={compile} />
              <Siblings compile={compile} tab={current.name} />
              <nav class="tabs" aria-label="Views of this compile">
                {tabs.map((each) => (
                  <a href={tabUrl(each.name)} aria-current={each === current} data-resume>
                    {each.label}
                  </a>
                ))}
                {compiled && <a href={url("compare", { b: compile.id })}>Compare…</a>}
              </nav>
            </div>
            {/* What a tab has loaded about a compile is out of date once that ends, or its replay does. */}
            <current.View key={`${compile.status} ${compile.passes_state}`} compile={compile} query={query} />
          </>
        )}
      </Await>
    </Shell>
  );
}
