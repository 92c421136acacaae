// Some of Tenure's waits need several things to happen in one order, which chance brings about in one episode of fifty, or
// never. A situation sets that up on purpose, with machines of its own. It asserts nothing: the checker judges it too.
import type { Action, Actions } from '../action';
import { isCrowded } from '../people/targets';
import { controlPlaneSituations } from './control-planes';
import { instanceSituations } from './instances';
import { nodeSituations } from './nodes';
import { poolSituations } from './pools';
import { Scene } from './scene';

/** With `--situations`, an episode opens with each of these in turn, while nothing else goes wrong. */
export const SITUATIONS: Action[] = Object.entries({
  ...controlPlaneSituations,
  ...instanceSituations,
  ...nodeSituations,
  ...poolSituations,
}).map(([name, situation]) => ({
  weight: 0,
  run(turn) {
    turn.say(`the situation ${name} begins`);
    return new Scene(turn).play(situation);
  },
}));

export const situationActions: Actions = {
  /** Here it meets all that the other turns do. */
  bringSituationAbout: {
    weight: 0.4,
    run: (turn) => isCrowded(turn.world) || turn.random.pick(SITUATIONS)!.run(turn),
  },
};
