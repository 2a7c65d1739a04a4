/** Calls the collector's queries. Their types are generated from the Python definitions. */
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { CompileDetail, Queries } from "./queries";
import { url } from "./router";

type Name = keyof Queries;
type Arguments<N extends Name> = Queries[N]["parameters"];
type Result<N extends Name> = Queries[N]["result"];

const REFRESH_MS = 2000;
/** The pause between two requests is at least this many times what the last one took. */
const PAUSE_FACTOR = 5;
const KEPT_ANSWERS = 32;

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** A launch's argument may be a 64-bit integer, whose last digits a number would lose. */
const parse = (text: string): unknown => JSON.parse(text.replace(/"value":(-?\d{16,})(?=[,}])/g, '"value":"$1"'));

const sentEarly = new Map<string, Promise<Response>>();

/** Starts a request that the first page is about to make. */
export const sendEarly = (address: string) => void sentEarly.set(address, fetch(address));

function send(address: string, headers: HeadersInit = {}): Promise<Response> {
  const response = sentEarly.get(address) ?? fetch(address, { headers });
  sentEarly.delete(address);
  return response.catch(() => {
    throw new Refusal("The collector does not answer. Check that triton-trace ui or serve still runs.", 0);
  });
}

async function read(response: Response): Promise<unknown> {
  const json = response.headers.get("content-type")?.includes("json");
  if (response.ok) return json ? parse(await response.text()) : response.text();
  if (response.status === 401) throw new Refusal("You are signed out.", 401);
  const reason = json ? ((await response.json()) as { error?: string }).error : await response.text();
  throw new Refusal(reason || `The collector answered ${response.status}.`, response.status);
}

const request = (address: string) => send(address).then(read);

/** Makes a function that asks for `address`. Once it has an answer, it asks only whether that is still current. */
function poller(address: string): () => Promise<unknown> {
  let last: { tag: string | null; answer: unknown } | undefined;
  return async () => {
    const response = await send(address, last?.tag ? { "If-None-Match": last.tag } : {});
    if (response.status !== 304) last = { tag: response.headers.get("etag"), answer: await read(response) };
    return last!.answer;
  };
}

export const queryUrl = <N extends Name>(name: N, parameters: Arguments<N>) => url(`api/v1/${name}`, parameters);

export function call<N extends Name>(name: N, parameters: Arguments<N>): Promise<Result<N>> {
  return request(queryUrl(name, parameters)) as Promise<Result<N>>;
}

/** The answer, or the collector's words for why there is none. */
export const callOrWhyNot = <N extends Name>(name: N, parameters: Arguments<N>): Promise<Result<N> | string> =>
  call(name, parameters).catch((error: Error) => {
    if (error instanceof Refusal && error.status === 404) return error.message;
    throw error;
  });

const kept = new Map<string, Promise<unknown>>();

/** For answers that never change, such as a text by its digest. The most recently used are kept. */
export function callOnce<N extends Name>(name: N, parameters: Arguments<N>): Promise<Result<N>> {
  const address = queryUrl(name, parameters);
  const answer = kept.get(address) ?? request(address);
  kept.delete(address);
  kept.set(address, answer);
  answer.catch(() => kept.delete(address));
  for (const oldest of [...kept.keys()].slice(0, -KEPT_ANSWERS)) kept.delete(oldest);
  return answer as Promise<Result<N>>;
}

/** By digest, so that one pass's output is already here as the next one's input. A pass's text needs its compile's id. */
export const textOf = (digest: string, id?: string) => callOnce("attachment", id ? { digest, id } : { digest });

const isEqual = (a: unknown, b: unknown) => a === b || JSON.stringify(a) === JSON.stringify(b);

export interface Loading<T> {
  /** While `stale`, this is the answer to an earlier key. */
  value?: T;
  error?: Error;
  stale: boolean;
}

/**
 * Loads when `key` changes, and again every few seconds after an error and while `live` says so. A null key loads
 * nothing. An answer that equals the last one stays the same object, so that nothing is drawn anew.
 */
export function useLoad<T>(key: string | null, load: () => Promise<T>, live?: (value: T) => boolean): Loading<T> {
  const [state, setState] = useState<{ key?: string; value?: T; error?: Error }>({});
  const current = useRef({ load, live });
  current.current = { load, live };
  // Before the paint: an answer that was fetched ahead then shows in the very next frame.
  useLayoutEffect(() => {
    if (key === null) return;
    let wanted = true;
    let timer: number | undefined;
    let value: T | undefined;
    let error: Error | undefined;
    const run = async (isFirst = false) => {
      const start = performance.now();
      if (isFirst || !document.hidden) {
        const [lastValue, lastError] = [value, error];
        try {
          const answer = await current.current.load();
          if (value === undefined || !isEqual(answer, value)) value = answer;
          error = undefined;
        } catch (reason) {
          error = reason as Error;
        }
        if (!wanted) return;
        if (value !== lastValue || error !== lastError) setState({ key, value, error });
      }
      // A slow answer is asked for less often, so that an open tab never keeps the collector busy.
      const pause = Math.max(REFRESH_MS, PAUSE_FACTOR * (performance.now() - start));
      if (error || current.current.live?.(value!)) timer = setTimeout(() => run(), pause);
    };
    void run(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key]);
  if (key === null) return { stale: false };
  const stale = state.key !== key;
  return { value: state.value, error: stale ? undefined : state.error, stale };
}

/** Keeps a query's answer up to date, since nearly any answer can change when another record arrives. */
export function useQuery<N extends Name>(
  name: N,
  parameters: Arguments<N> | null,
  live: (value: Result<N>) => boolean = () => true,
): Loading<Result<N>> {
  const address = parameters && queryUrl(name, parameters);
  const poll = useMemo(() => poller(address!), [address]);
  return useLoad(address, poll as () => Promise<Result<N>>, live);
}

/** Follows one compile. A kernel's name means its newest at first, and never turns into another while it is read. */
export function useCompile(reference: string | null): Loading<CompileDetail> {
  const [id, setId] = useState(reference);
  const loading = useQuery("show", id ? { id } : null);
  useLayoutEffect(() => setId(loading.value?.id ?? id), [loading.value]);
  return { ...loading, stale: false };
}
