/** Sends a job page's slow request before the rest of the script runs. main.tsx imports it first. */
import { queryUrl, sendEarly } from "./api";
import { overviewParameters } from "./pages/job/overview";
import { currentAddress } from "./router";

const { path, query } = currentAddress();
const job = query.get("name");
if (path[0] === "job" && job && document.getElementById("app")) {
  sendEarly(queryUrl("job_overview", overviewParameters(job, query)));
}
