// What goes wrong with the receiver of notifications.
import { DAY, kernel, MINUTE, SECOND } from '../kernel';
import type { Actions } from './action';

export const receiverActions: Actions = {
  takeReceiverDown: {
    weight: 0.4,
    run({ world, random, say }) {
      const { receiver } = world;
      if (!receiver?.isUp) return;
      const ms = random.chance(0.25) ? DAY : random.spread(SECOND, 5 * MINUTE);
      const fault = random.pick(['refusing', 'silent', 503, 429, 400] as const)!;
      say(`for ${ms} ms, the receiver is down: ${fault}`);
      if (typeof fault === 'number') receiver.status = fault;
      else receiver.link.set(fault);
      world.lasting(ms, () => {
        receiver.status = 204;
        receiver.link.set('up');
      });
    },
  },

  loseReceiversReplies: {
    weight: 0.2,
    run({ world, random, say }) {
      const [link, ms] = [world.receiver?.link, random.spread(SECOND, MINUTE)];
      if (!link) return;
      say(`for ${ms} ms, calls to the receiver are slow, land late or lose their replies`);
      link.mishaps = { lostReply: 0.3, slow: 0.2, late: 0.1 };
      world.lasting(ms, () => (link.endMishaps(), kernel.changed()));
    },
  },
};
