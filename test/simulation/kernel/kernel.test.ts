import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { build } from 'esbuild';

/** The kernel takes over the globals, so it runs in a process of its own. */
async function printedBy(program: string) {
  const contents = `import './globals'; import { kernel } from '.'; ${program}`;
  const { outputFiles } = await build({
    stdin: { contents, resolveDir: __dirname },
    bundle: true,
    write: false,
    platform: 'node',
  });
  return (await promisify(execFile)(process.execPath, ['-e', outputFiles[0]!.text])).stdout;
}

test("an error in a stream's callback fails the run that it is part of, and the next run goes on", async () => {
  const printed = await printedBy(`
    import { PassThrough } from 'node:stream';
    kernel
      .run(() => (new PassThrough().destroy(new Error('Nobody listens.')), kernel.sleep(1)))
      .catch((error) => console.log(error.message))
      .then(() => kernel.run(() => kernel.sleep(1)))
      .then(() => console.log('It goes on.'));`);
  expect(printed).toBe('Nobody listens.\nIt goes on.\n');
});
