import type { CompileDetail } from "../../queries";

/** What the compile page passes to each of its tabs. */
export interface TabProps {
  compile: CompileDetail;
  query: URLSearchParams;
}
