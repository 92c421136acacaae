import { ApplicationFailure } from '@temporalio/common';
import type { Machine } from '../../client';
import { CREATE_STEPS } from '../../workflows/create';
import { DELETE_STEPS } from '../../workflows/delete';
import type { Tamper } from './faulty-worker';
import type { Installation } from './installation';
import { gate } from './waiting';

export interface SagaSubject {
  site: Installation;
  tampers: Map<string, Tamper>;
  spec: object;
  /** Everything that exists for a machine of this name. */
  traces(name: string): Promise<unknown[]>;
  boots(name: string): number;
}

/** Tests that walk the sagas' own lists of steps, so that a new step is covered without a new test. */
export function sagaTests(
  subject: () => SagaSubject,
  takes: (step: (typeof DELETE_STEPS)[number]) => boolean,
) {
  const createSteps = CREATE_STEPS.filter(({ step }) => takes(step)).map(({ step }) => step.name);
  const deleteSteps = DELETE_STEPS.filter(takes).map(({ name }) => name);
  const moments = createSteps.flatMap((step) => ['before', 'after'].map((when) => [when, step] as const));
  const it = test.concurrent;

  function begin(parts: string[], tamper: Tamper) {
    const name = parts.join('-').toLowerCase();
    subject().tampers.set(name, tamper);
    return subject().site.create(name, subject().spec);
  }

  async function expectCleanSlate(machine: Machine) {
    const { name } = machine.metadata;
    expect([...(await subject().traces(name)), ...machine.status.leftovers]).toEqual([]);
    expect(subject().boots(name)).toBeLessThanOrEqual(1);
  }

  it.each(moments)('a delete %s %s has taken effect leaves nothing', async (when, target) => {
    const { site } = subject();
    const [reached, resume] = [gate(), gate()];
    const machine = await begin(['delete', when, target], async (step, run) => {
      if (step.stage !== 'create' || step.name !== target) return run();
      const result = when === 'after' ? await run() : undefined;
      reached.open();
      await resume.opened;
      return when === 'after' ? result : run();
    });
    await reached.opened;
    await site.delete(machine);
    await site.untilCreateStops(machine);
    resume.open();
    await expectCleanSlate(await site.reaches(machine, 'Deleted'));
    await site.expectNoOpenWorkflow(machine);
  });

  it.each(moments)('a failure %s %s has taken effect unwinds to a clean slate', async (when, target) => {
    const machine = await begin(['fail', when, target], async (step, run) => {
      if (step.stage !== 'create' || step.name !== target) return run();
      if (when === 'after') await run();
      throw ApplicationFailure.create({ type: 'ProviderRejected', message: 'Refused for the test.' });
    });
    const failed = await subject().site.reaches(machine, 'Failed');
    expect(failed.status).toMatchObject({
      step: target,
      failure: { reason: 'ProviderRejected', message: 'Refused for the test.' },
    });
    await expectCleanSlate(failed);
    await subject().site.deleted(failed);
  });

  it.each([...createSteps.map((step) => ['create', step]), ...deleteSteps.map((step) => ['delete', step])])(
    'the %s step %s can run twice, and can fail after it has taken effect',
    async (stage, target) => {
      const { site, boots } = subject();
      let hits = 0;
      const machine = await begin(['twice', stage, target], async (step, run) => {
        if (step.stage !== stage || step.name !== target) return run();
        await run();
        if (hits++ === 0) throw new Error('The reply was lost.');
        return run();
      });
      await site.reaches(machine, 'Running');
      await expectCleanSlate(await site.deleted(machine));
      expect(hits).toBeGreaterThan(1);
      expect(boots(machine.metadata.name)).toBe(1);
    },
  );
}
