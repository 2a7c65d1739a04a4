import "./early";
import { render } from "preact";
import { JobComparisonPage } from "./pages/changes/JobComparisonPage";
import { ChooseCompilePage } from "./pages/compare/ChooseCompilePage";
import { ComparePage } from "./pages/compare/ComparePage";
import { CompilePage } from "./pages/compile/CompilePage";
import { JobPage } from "./pages/job/JobPage";
import { JobsPage } from "./pages/JobsPage";
import { TextPage } from "./pages/TextPage";
import { useAddress } from "./router";

function App() {
  const { path, query } = useAddress();
  const [page, id, tab] = path;
  const job = query.get("name");
  // The keys drop what the last job or compile had loaded: nothing of it may show under the next one's name.
  if (page === "job" && job) return <JobPage key={job} job={job} query={query} />;
  if (page === "compiles" && id) return <CompilePage key={id} id={id} tab={tab} query={query} />;
  if (page === "ir" && id) return <TextPage key={id} digest={id} query={query} />;
  if (page === "compare" && id === "jobs")
    return <JobComparisonPage key={`${query.get("before")} ${query.get("after")}`} query={query} />;
  if (page === "compare") {
    const [a, b] = [query.get("a"), query.get("b")];
    const key = `${a} ${b}`;
    return a && b ? (
      <ComparePage key={key} {...{ a, b, query }} />
    ) : (
      <ChooseCompilePage key={key} id={a ?? b} query={query} />
    );
  }
  return <JobsPage query={query} />;
}

// The sign-in form has no app, and loads this script only for its theme.
const root = document.getElementById("app");
if (root) render(<App />, root);
