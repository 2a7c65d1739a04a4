import { useLayoutEffect } from "preact/hooks";
import { useQuery } from "../../api";
import { useKeys } from "../../keys";
import { asLeft, compareUrl, compileUrl, go } from "../../router";
import { Await } from "../../ui/Await";
import { KernelName } from "../../ui/names";
import { crumbsOf, Shell } from "../../ui/Shell";
import { isInterpreted, PassesBadge, StatusBadge } from "../../ui/states";
import { LastEdit } from "../changes/LastEdit";
import { Lines } from "../lines/Lines";
import { Passes } from "../passes/Passes";
import { Overview } from "./Overview";
import { Siblings } from "./Siblings";
import { Source } from "./Source";

const TABS = [
  { name: undefined, label: "Overview", View: Overview },
  { name: "passes", label: "Passes", View: Passes },
  { name: "lines", label: "Lines", View: Lines },
  { name: "source", label: "Source", View: Source },
  { name: "edit", label: "Last edit", View: LastEdit },
];

export function CompilePage({ id, tab, query }: { id: string; tab?: string; query: URLSearchParams }) {
  const found = useQuery("show", { id });
  // A prefix or a kernel's name gives way to the whole id, under which the tabs keep their places.
  const wholeId = found.value?.id ?? id;
  useLayoutEffect(() => {
    if (wholeId !== id) go(compileUrl(wholeId, tab) + location.search, { replace: true });
  }, [wholeId]);
  const loading = wholeId === id ? found : { stale: true };
  const compile = loading.value;
  const compiled = !compile || !isInterpreted(compile);
  const tabs = TABS.filter(({ name }) => compiled || name === undefined || name === "source");
  const current = tabs.find(({ name }) => name === tab) ?? tabs[0]!;
  const tabUrl = (name?: string) => (name === current.name ? location.href : asLeft(compileUrl(id, name)));
  useKeys(
    Object.fromEntries(tabs.map(({ name }, index) => [index + 1, () => go(tabUrl(name), { arrival: "resume" })])),
  );
  return (
    <Shell
      title={`${compile?.kernel ?? id} · ${current.label}`}
      crumbs={compile ? crumbsOf(compile) : []}
      full={current.name !== undefined && current.name !== "edit"}
    >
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
                {compiled && <a href={compareUrl(null, compile.id)}>Compare…</a>}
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
