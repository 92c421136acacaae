import fc from 'fast-check';
import { type AuditEvent, type ResourceEvents, trailOf } from '../../model/audit';

const SINCE = new Date(0).toISOString();
const event = (uid: string, second: number, reason: string): AuditEvent => ({
  time: new Date(second * 1_000).toISOString(),
  kind: 'machine',
  name: 'web',
  uid,
  action: 'update',
  by: 'admin',
  reason,
});

test('the pages of the trail have each event once, also when times are equal and new events arrive', () => {
  const seconds = fc.array(fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1 }));
  fc.assert(
    fc.property(seconds, fc.integer({ min: 1, max: 5 }), (resources, limit) => {
      const sources: ResourceEvents[] = resources.map((own, uid) => ({
        events: own.map((second, index) => event(`${uid}`, second, `${index}`)),
      }));
      const whole = trailOf(sources, {}, SINCE).items;
      const paged: AuditEvent[] = [];
      for (let position: string | undefined; position !== '';) {
        const page = trailOf(sources, { limit, continue: position }, SINCE);
        expect(page.items.length).toBeLessThanOrEqual(limit);
        paged.unshift(...page.items);
        position = page.continue;
        sources.reverse().push({ events: [event('new', 5, '')] });
      }
      expect(paged).toEqual(whole);
    }),
  );
});

test('a search needs all its words, takes a UID only whole, and still says where events were dropped', () => {
  const [first, second] = [event('abc', 1, 'It changed labels.'), event('abc', 3, 'It changed hooks.')];
  const droppedAt = new Date(2_000).toISOString();
  const search = (words: string) =>
    trailOf([{ events: [first, second], droppedAt }], { search: words }, SINCE);
  expect(search('HOOKS machine/web')).toEqual({ items: [second], since: droppedAt, continue: '' });
  expect([search('abc').items, search('bc').items]).toEqual([[first, second], []]);
});
