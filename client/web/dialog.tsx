import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../../model/problem';
import type { Client } from '../client';
import type { Fleet } from './live';

/** What an action needs from the page around it. */
export interface Desk {
  client: Client;
  /** As it is now, also while a dialog is open. */
  fleet?: Fleet;
  /** Whether the token may change anything. */
  mayChange: boolean;
  open: (dialog: VNode | undefined) => void;
  tell: (notice: string) => void;
}
export const DeskContext = createContext<Desk>(undefined as never);
export const useDesk = (): Desk => useContext(DeskContext);

interface Props {
  title: string;
  verb: string;
  danger?: boolean;
  /** Something has been typed, so only Cancel closes the dialog. */
  edited?: boolean;
  /** Returns what to tell the operator, or nothing to stay open. If it throws, the dialog stays, with all that was typed. */
  act: () => Promise<string | undefined>;
  children: ComponentChildren;
}

export function Dialog({ title, verb, danger, edited, act, children }: Props): VNode {
  const { open, tell } = useDesk();
  const element = useRef<HTMLDialogElement>(null);
  const cancel = useRef<HTMLButtonElement>(null);
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  useLayoutEffect(() => {
    const dialog = element.current!;
    dialog.showModal();
    // Where there is nothing to type, Enter must not carry the action out.
    if (!dialog.querySelector('textarea, input[type=number]')) cancel.current!.focus();
  }, []);

  const submit = (event: Event): void => {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    act().then(
      (notice) => {
        if (notice === undefined) return setState({});
        tell(notice);
        element.current?.close();
      },
      (error: unknown) => setState({ error: messageOf(error) }),
    );
  };
  // An action that has begun cannot be called back, so the dialog stays until it has ended.
  const onKeyDown = (event: KeyboardEvent): void => {
    const isOnOption = event.key === 'Enter' && (event.target as Element).matches('[type=checkbox]');
    if (isOnOption || (event.key === 'Escape' && (state.busy || edited))) event.preventDefault();
  };
  return (
    <dialog
      ref={element}
      aria-labelledby="dialog-title"
      onClose={() => open(undefined)}
      onKeyDown={onKeyDown}
    >
      <form onSubmit={submit}>
        <h2 id="dialog-title">{title}</h2>
        {children}
        {state.error && (
          <p class="callout bad lines" role="alert">
            {state.error}
          </p>
        )}
        <footer>
          <button ref={cancel} type="button" disabled={state.busy} onClick={() => element.current!.close()}>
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

/** A button that opens a dialog. Every dialog changes something, so a read-only token gets none. */
export function Opens({
  dialog,
  children,
  ...rest
}: {
  dialog: VNode;
  class?: string;
  'aria-label'?: string;
  children: ComponentChildren;
}): VNode | null {
  const { open, mayChange } = useDesk();
  return mayChange ? (
    <button onClick={() => open(dialog)} {...rest}>
      {children}
    </button>
  ) : null;
}
