import { cronSchedule, nextTime, previousTime, timeZone } from '../../model/schedule';

const iso = (time: number) => new Date(time).toISOString().replace(':00.000', '');
const inBerlin = (schedule: string) => ({ schedule, timeZone: 'Europe/Berlin' });

test('a time of the schedule is its own previous time, and not its own next', () => {
  const [daily, three] = [{ schedule: '0 3 * * *' }, Date.parse('2027-01-02T03:00Z')];
  const around = [three - 1, three, three + 999];
  expect(around.map((now) => (nextTime(daily, now) - three) / 86_400_000)).toEqual([0, 1, 1]);
  expect(around.map((now) => (previousTime(daily, now) - three) / 86_400_000)).toEqual([-1, 0, 0]);
});

test.each([
  ['keeps its local time in summer', '0 2 * * 6', '2027-03-26', ['2027-03-27T01:00Z', '2027-04-03T00:00Z']],
  ['is not skipped in spring', '30 2 * * 0', '2027-03-27', ['2027-03-28T01:00Z', '2027-04-04T00:30Z']],
  ['of two hours is not either', '30 2,14 * * 0', '2027-03-27', ['2027-03-28T01:00Z', '2027-03-28T12:30Z']],
  ['is not repeated in autumn', '30 2 * * 0', '2027-10-30', ['2027-10-31T00:30Z', '2027-11-07T01:30Z']],
])('a schedule %s', (_, schedule, from, times) => {
  const first = nextTime(inBerlin(schedule), Date.parse(from));
  const second = nextTime(inBerlin(schedule), first);
  expect([first, second].map(iso)).toEqual(times);
  expect(previousTime(inBerlin(schedule), second - 1)).toBe(first);
});

test.each([
  ['0 2 * *', 'must be a cron schedule'],
  ['0 0 2 * * 6', 'must be a cron schedule'],
  ['2027-01-01T02:00:00', 'must be a cron schedule'],
  ['0 24 * * *', 'its hour is "24"'],
  ['0 2 * * 8', 'its day of the week is "8"'],
  ['0 2 30 2 *', 'never comes'],
  ['CRON_TZ=UTC 0 2 * * 6', 'timeZone'],
])('the schedule %j is refused', (schedule, words) => {
  expect(cronSchedule.safeParse(schedule).error?.issues[0]?.message).toContain(words);
});

test('the usual forms of a schedule are taken', () => {
  const forms = ['@daily', '0 2 * * SAT,SUN', '*/15 1-4 * * 7', '0 2 * * 6#1', '0 0 29 2 *'];
  expect(forms.filter((form) => !cronSchedule.safeParse(form).success)).toEqual([]);
});

test('a time zone is UTC or has its whole name', () => {
  const zones = ['UTC', 'America/Argentina/Salta', 'Etc/GMT+1', 'BST', '+01:00', 'Europe/Atlantis', ''];
  expect(zones.filter((zone) => timeZone.safeParse(zone).success)).toEqual(zones.slice(0, 3));
});
