import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../model/problem';
import type { Client } from '../client';

/** What an action needs from the page around it. */
export interface Desk {
  client: Client;
  open: (dialog: VNode | undefined) => void;
  tell: (notice: string) => void;
}
export const DeskContext = createContext<Desk>(undefined as never);
export const useDesk = (): Desk => useContext(DeskContext);

interface Props {
  title: string;
  verb: string;
  danger?: boolean;
  /** Returns what to tell the operator. If it throws, the dialog stays, with all that was typed. */
  act: () => Promise<string>;
  children: ComponentChildren;
}

export function Dialog({ title, verb, danger, act, children }: Props): VNode {
  const { open, tell } = useDesk();
  const element = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  useLayoutEffect(() => element.current!.showModal(), []);

  const submit = (event: Event): void => {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    act().then(
      (notice) => {
        tell(notice);
        element.current?.close();
      },
      (error: unknown) => setState({ error: messageOf(error) }),
    );
  };
  return (
    <dialog ref={element} aria-labelledby="dialog-title" onClose={() => open(undefined)}>
      <form onSubmit={submit}>
        <h2 id="dialog-title">{title}</h2>
        {children}
        {state.error && (
          <p class="callout bad lines" role="alert">
            {state.error}
          </p>
        )}
        <footer>
          <button type="button" onClick={() => element.current!.close()}>
            Cancel
          </button>
          <button class={danger ? 'danger' : 'primary'} aria-busy={state.busy}>
            {verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}

export function Opens({
  dialog,
  children,
  ...rest
}: {
  dialog: VNode;
  class?: string;
  'aria-label'?: string;
  children: ComponentChildren;
}): VNode {
  const { open } = useDesk();
  return (
    <button onClick={() => open(dialog)} {...rest}>
      {children}
    </button>
  );
}
