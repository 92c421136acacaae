import { type ComponentChildren, createContext, type VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Caller } from '../../model/caller';
import { messageOf } from '../../model/problem';
import type { Client } from '../client';
import type { Fleet } from './live';

/** What an action needs from the page around it. */
export interface PageServices {
  client: Client;
  /** The current state of the installation. It keeps updating while a dialog is open. */
  fleet?: Fleet;
  role?: Caller['role'];
  open: (dialog: VNode | undefined) => void;
  notify: (notice: string) => void;
}
export const PageContext = createContext<PageServices>(undefined as never);
export const usePage = (): PageServices => useContext(PageContext);

interface Props {
  title: string;
  verb: string;
  danger?: boolean;
  /** Set once the user has typed something. Only the Cancel button closes the dialog after that. */
  edited?: boolean;
  /**
   * Returns a message for the user, or nothing to keep the dialog open. If it throws, the dialog stays open and keeps
   * its input.
   */
  act: () => Promise<string | undefined>;
  children: ComponentChildren;
}

export function Dialog({ title, verb, danger, edited, act, children }: Props): VNode {
  const { open, notify } = usePage();
  const element = useRef<HTMLDialogElement>(null);
  const cancel = useRef<HTMLButtonElement>(null);
  const [state, setState] = useState<{ busy?: boolean; error?: string }>({});
  useLayoutEffect(() => {
    const dialog = element.current!;
    dialog.showModal();
    // In a dialog without input, the focus starts on Cancel, so that Enter does not carry out the action.
    if (!dialog.querySelector('textarea, input[type=number]')) cancel.current!.focus();
  }, []);

  const submit = (event: Event): void => {
    event.preventDefault();
    if (state.busy) return;
    setState({ busy: true });
    act().then(
      (notice) => {
        if (notice === undefined) return setState({});
        notify(notice);
        element.current?.close();
      },
      (error: unknown) => setState({ error: messageOf(error) }),
    );
  };
  // A request that has been sent cannot be cancelled, so the dialog stays open until it has ended.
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
  forOperators,
  children,
  ...rest
}: {
  dialog: VNode;
  /** Set for an action that leaves specs as they are, which an operator may take. */
  forOperators?: boolean;
  class?: string;
  'aria-label'?: string;
  children: ComponentChildren;
}): VNode | null {
  const { open, role } = usePage();
  return role === 'admin' || (role === 'operator' && forOperators) ? (
    <button onClick={() => open(dialog)} {...rest}>
      {children}
    </button>
  ) : null;
}
