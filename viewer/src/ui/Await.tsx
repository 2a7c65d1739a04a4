/** Shows an answer that may still be loading, or may have failed. */
import type { ComponentChildren } from "preact";
import { type Loading, Refusal } from "../api";
import { url } from "../router";
import { Notice, Prose } from "./parts";

/** The collector answers a reload with its sign-in form, which leads back to this address. */
function SignIn({ error }: { error: Error }) {
  const signedOut = error instanceof Refusal && error.status === 401;
  return signedOut ? <button onClick={() => location.reload()}>Sign in</button> : null;
}

function Problem({ error }: { error: Error }) {
  return (
    <div class="empty" role="alert">
      <h3>
        <Prose text={error.message} />
      </h3>
      <p class="muted">This page keeps trying.</p>
      <p class="row">
        <SignIn error={error} />
        <a href={url("")}>All jobs</a>
      </p>
    </div>
  );
}

interface AwaitProps<T> {
  loading: Loading<T>;
  children: (value: T) => ComponentChildren;
}

/** An earlier answer stays in place, dimmed, until the next is here. */
export function Await<T>({ loading: { value, error, stale }, children }: AwaitProps<T>) {
  if (value === undefined) return error ? <Problem error={error} /> : <div class="waiting" aria-busy="true" />;
  return (
    <div class="loaded" aria-busy={stale}>
      {error && (
        <Notice tone="warn">
          This may be out of date. <Prose text={error.message} /> <SignIn error={error} />
        </Notice>
      )}
      {children(value)}
    </div>
  );
}
