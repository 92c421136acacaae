import { render, type VNode } from 'preact';
import { messageOf } from '../../model/problem';
import { Dashboard } from './dashboard';
import { useReadOnce } from './live';
import {
  beginSignIn,
  endSession,
  finishSignIn,
  redeemCode,
  sessions,
  storedToken,
  storeToken,
} from './session';

function show(problem?: string): void {
  const token = storedToken();
  const change = (next: string | null, reason?: string): void => {
    storeToken(next);
    show(reason);
  };
  const signOut = (reason?: string): void => {
    if (reason) return change(null, reason);
    endSession().catch((error: unknown) =>
      show(`This browser has signed out, but the service has not heard of it. ${messageOf(error)}`),
    );
    show();
  };
  render(
    token ? (
      <Dashboard key={token} token={token} signOut={signOut} />
    ) : (
      <SignIn problem={problem} signIn={change} />
    ),
    document.getElementById('app')!,
  );
}

function SignIn({ problem, signIn }: { problem?: string; signIn: (token: string) => void }): VNode {
  const { value: issuer } = useReadOnce(() => sessions.issuer());
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn((new FormData(event.target as HTMLFormElement).get('token') as string).trim());
  };
  return (
    <main>
      <form class="panel sign-in" onSubmit={submit}>
        <h1>Sign in to Tenure</h1>
        {problem && (
          <p class="callout bad" role="alert">
            {problem}
          </p>
        )}
        {issuer && (
          <button
            type="button"
            class="primary"
            onClick={() => void beginSignIn().catch((error: unknown) => show(messageOf(error)))}
          >
            Sign in with {new URL(issuer).host}
          </button>
        )}
        <p>
          Run <code>tenure dashboard</code> for an address that signs you in, or paste a token.
        </p>
        <input name="token" type="password" aria-label="Token" required pattern="\s*[!-~][ -~]*" autofocus />
        <button class={issuer ? undefined : 'primary'}>Sign in</button>
      </form>
    </main>
  );
}

const start = (): void =>
  void finishSignIn()
    .then(redeemCode)
    .then(
      () => show(),
      (error: unknown) => show(messageOf(error)),
    );
// Pasting a sign-in address into an open tab changes only the fragment, and loads no page.
addEventListener('hashchange', start);
// Another tab has signed out, or in.
addEventListener('storage', () => show());
start();
