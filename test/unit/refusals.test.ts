import { KubeError } from '../../kubernetes/api';
import { ClusterClients } from '../../kubernetes/cluster-client';

const clusters = new ClusterClients({} as never, { sleep: async () => {} } as never);
const refusal = (code: number) => new KubeError(code, { message: 'It is refused.' });

test('a join goes on if an API server forbids its call only while it starts', async () => {
  const call = jest.fn().mockRejectedValueOnce(refusal(403)).mockResolvedValue('answer');
  expect(await clusters.failOnRefusal(call)).toBe('answer');
});

test.each([401, 403])('a join fails if its call keeps getting a %d', async (code) => {
  await expect(clusters.failOnRefusal(() => Promise.reject(refusal(code)))).rejects.toMatchObject({
    reason: 'JoinFailed',
  });
});
