import { Context } from '@temporalio/activity';
import { type Obstacle, type Sighting, troubled, type Vigil } from '../model/sighting';
import { PermanentError } from './providers/provider';
import { sentenceOf } from './runtime';

/**
 * Looks again and again until the wait is over or has news for its workflow. `look` sets the pace: it
 * resolves when there is something fresh to see.
 */
export function keepWatch<Result>(
  vigil: Vigil,
  look: () => Promise<Sighting<Result>>,
): Promise<Sighting<Result>> {
  const { cancellationSignal, cancelled } = Context.current();
  const began = Date.now();
  const watch = async (): Promise<Sighting<Result>> => {
    for (;;) {
      cancellationSignal.throwIfAborted();
      const sighting = await look().catch(asObstacle);
      if (sighting.kind === 'done') return sighting;
      // A look that was cut short by the end of this attempt has seen nothing.
      cancellationSignal.throwIfAborted();
      if (Date.now() - began >= (sighting.waitingFor === vigil.known ? vigil.limitMs : vigil.quietMs)) {
        return sighting;
      }
    }
  };
  return Promise.race([watch(), cancelled]);
}

/** Not being able to look is one more thing to wait out. Only what was seen can fail a machine. */
function asObstacle(error: unknown): Obstacle {
  if (error instanceof PermanentError && error.reason !== 'ProviderRejected') throw error;
  return troubled(sentenceOf(error));
}
