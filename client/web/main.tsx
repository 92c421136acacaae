import { render, type VNode } from 'preact';
import { messageOf } from '../../model/problem';
import { Dashboard } from './dashboard';
import { redeemCode, storedToken, storeToken } from './session';

function show(problem?: string): void {
  const token = storedToken();
  const change = (next: string | null, reason?: string): void => {
    storeToken(next);
    show(reason);
  };
  render(
    token ? (
      <Dashboard key={token} token={token} signOut={(reason) => change(null, reason)} />
    ) : (
      <SignIn problem={problem} signIn={change} />
    ),
    document.getElementById('app')!,
  );
}

function SignIn({ problem, signIn }: { problem?: string; signIn: (token: string) => void }): VNode {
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
        <p>
          Run <code>tenure dashboard</code> for an address that signs you in, or paste a token.
        </p>
        <input name="token" type="password" aria-label="Token" required pattern="\s*[!-~][ -~]*" autofocus />
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}

const start = (): void =>
  void redeemCode().then(
    () => show(),
    (error: unknown) => show(messageOf(error)),
  );
// Pasting a sign-in address into an open tab changes only the fragment, and loads no page.
addEventListener('hashchange', start);
// Another tab has signed out, or in.
addEventListener('storage', () => show());
start();
