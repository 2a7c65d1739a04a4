import { useCompile, useQuery } from "../../api";
import { shortId } from "../../format";
import type { Compile } from "../../queries";
import { compareUrl, pageNumber, update } from "../../router";
import { Await } from "../../ui/Await";
import { SearchField } from "../../ui/controls";
import { useVariants } from "../../ui/names";
import { Pager } from "../../ui/Pager";
import { Card, Empty } from "../../ui/parts";
import { crumbsOf, Shell } from "../../ui/Shell";
import { isInterpreted } from "../../ui/states";
import { CompileTable } from "../tables/CompileTable";

/** Lists the compiles that `id` can be compared with. With no id, the one that is chosen becomes it. */
export function ChooseCompilePage({ id, query }: { id: string | null; query: URLSearchParams }) {
  const own = useCompile(id);
  const variant = useVariants(own.value ? [own.value.id] : [])[own.value?.id ?? ""];
  const [kernel, page] = [query.get("kernel") ?? own.value?.kernel ?? null, pageNumber(query)];
  const others = useQuery("compile_page", id && !own.value ? null : { kernel, page });
  const link = (other: Compile) => (id ? compareUrl(other.id, own.value?.id ?? id) : compareUrl(null, other.id));
  const name = id && `${own.value?.kernel ?? ""} ${variant ? `(${variant})` : shortId(id)}`;
  return (
    <Shell title="Compare" crumbs={[...(own.value ? crumbsOf(own.value) : []), ["compare"]]}>
      <Card
        title={name ? `Compare ${name} with…` : "Choose the first of two compiles"}
        aside={
          <SearchField
            label="Kernel name or glob"
            value={kernel}
            onValue={(kernel) => update({ kernel: kernel ?? "*", page: null })}
          />
        }
      >
        <Await loading={own.error ? { error: own.error, stale: false } : others}>
          {({ rows: all, variants, more }) => {
            const rows = all.filter((each) => each.id !== own.value?.id && !isInterpreted(each));
            return (
              <>
                {rows.length ? (
                  <CompileTable compiles={rows} variants={variants} link={link} withJob />
                ) : (
                  <Empty
                    title={
                      page > 1 || more ? "This page has no other compile" : "There is no other compile of that kernel"
                    }
                  >
                    Type another name, or <code>*</code> for all kernels.
                  </Empty>
                )}
                <Pager page={page} more={more} />
              </>
            );
          }}
        </Await>
      </Card>
    </Shell>
  );
}
