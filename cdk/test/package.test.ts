import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { resourcesIn, runtimes } from './synth';

const root = join(__dirname, '..', '..');

test('the tarball installs outside the checkout, and synthesizes the example without Go', (t) => {
  const app = mkdtempSync(join(tmpdir(), 'cfnkube-app-'));
  t.after(() => {
    rmSync(app, { recursive: true });
  });
  const run = (cwd: string, program: string, ...args: string[]) => execFileSync(program, args, { cwd, encoding: 'utf8' });

  // npm test has built the package, and prepack would rebuild it under the other tests.
  const [packed] = JSON.parse(run(root, 'npm', 'pack', '--json', '--ignore-scripts', '--pack-destination', app)) as { filename: string; size: number }[];
  assert.ok(packed && packed.size < 60e6, `the package has ${String(packed?.size)} bytes`);
  const { devDependencies: pinned } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8')) as { devDependencies: Record<string, string> };
  writeFileSync(join(app, 'package.json'), JSON.stringify({ dependencies: { 'aws-cdk-lib': pinned['aws-cdk-lib'], constructs: pinned.constructs } }));
  run(app, 'npm', 'install', '--prefer-offline', '--no-audit', `./${packed.filename}`);

  cpSync(join(root, 'example', 'app.ts'), join(app, 'app.ts'));
  cpSync(join(root, 'example', 'chart'), join(app, 'chart'), { recursive: true });
  run(app, process.execPath, require.resolve('typescript/bin/tsc'), '--strict', '--skipLibCheck', '--module', 'node16', 'app.ts');
  execFileSync(process.execPath, ['app.js'], { cwd: app, env: { CDK_OUTDIR: 'cdk.out' } });
  assert.deepEqual(runtimes(resourcesIn(join(app, 'cdk.out'))), ['ours']);

  for (const name of ['kubectl', 'patch', 'addon']) {
    const zip = readFileSync(join(app, 'node_modules', 'cfnkube', 'functions', `${name}.zip`));
    // Lambda needs an executable bootstrap. These are the name and mode in the zip's one directory entry.
    const entry = zip.subarray(zip.lastIndexOf('PK\x01\x02'));
    assert.equal(entry.toString('utf8', 46, 46 + entry.readUInt16LE(28)), 'bootstrap');
    assert.equal(entry.readUInt16LE(40) & 0o555, 0o555);
  }
});
