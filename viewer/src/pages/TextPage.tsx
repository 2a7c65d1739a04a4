import { textOf, useLoad, useQuery } from "../api";
import { CodeView } from "../code/CodeView";
import { guessLanguage } from "../code/languages";
import { shortId } from "../format";
import type { TextPlace } from "../queries";
import { compileUrl, integer, textUrl, update } from "../router";
import { Await } from "../ui/Await";
import { Switch } from "../ui/controls";
import { Empty } from "../ui/parts";
import { crumbsOf, Shell } from "../ui/Shell";

function describe({
  id,
  kernel,
  stage,
  pass_index,
  pass_name,
}: TextPlace): [title: string, link: string, href: string] {
  if (pass_index !== null) {
    return [
      `${kernel} after ${pass_name}`,
      "See what this pass changed",
      compileUrl(id, "passes", { pass: pass_index }),
    ];
  }
  if (stage) return [`${kernel}: ${stage}`, "See the passes", compileUrl(id, "passes")];
  return [kernel, "Open the compile", compileUrl(id)];
}

/** Where an IR link from Jaeger or Grafana lands. */
export function TextPage({ digest, query }: { digest: string; query: URLSearchParams }) {
  const loading = useLoad(digest, () => textOf(digest));
  const place = useQuery("text_place", { digest }, (place) => place === null).value;
  const [title, link, href] = place ? describe(place) : [shortId(digest)];
  const [hide, wrap] = [query.has("bare"), query.has("wrap")];
  const raw = textUrl(digest, { raw: 1 });
  return (
    <Shell title={title} crumbs={place ? crumbsOf(place) : []} full>
      <div class="stage">
        <div class="toolbar">
          <h1 class="mono">{title}</h1>
          {href && (
            <a class="button primary" href={href}>
              {link}
            </a>
          )}
          <span class="spring" />
          <Switch name="bare" on={hide} label="Hide locations" />
          <Switch name="wrap" on={wrap} label="Wrap" />
          <a href={raw} target="_self">
            Raw
          </a>
          <a href={raw} download={`${place?.kernel ?? shortId(digest)}.${place?.pass_name ?? place?.stage ?? "txt"}`}>
            Download
          </a>
        </div>
        <Await loading={loading}>
          {(text) =>
            text.slice(0, 1000).includes("\0") ? (
              <Empty title="This is a binary, not a text">
                <a href={raw} download={shortId(digest)}>
                  Download it
                </a>
              </Empty>
            ) : (
              <CodeView
                text={text}
                language={guessLanguage(text)}
                label="IR"
                line={integer(query, "line")}
                onLine={(line) => update({ line })}
                hideLocations={hide}
                wrap={wrap}
              />
            )
          }
        </Await>
      </div>
    </Shell>
  );
}
