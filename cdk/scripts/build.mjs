// Builds each function into functions/NAME.zip. A zip keeps the execute bit on every system and
// under every package manager, and CDK uploads it as it is.
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';

const go = (env, ...args) => execFileSync('go', args, { cwd: '..', env: { ...process.env, CGO_ENABLED: '0', ...env }, stdio: 'inherit' });

rmSync('dist', { recursive: true, force: true });
mkdirSync('functions', { recursive: true });
copyFileSync('../LICENSE', 'LICENSE');
for (const name of readdirSync('../functions')) {
  // A steady path lets Go skip the link when nothing has changed.
  const binary = resolve('node_modules/.cache/cfnkube', name, 'bootstrap');
  go({ GOOS: 'linux', GOARCH: 'amd64' }, 'build', '-buildvcs=false', '-trimpath', '-tags=lambda.norpc', '-ldflags=-s -w', '-o', binary, `./functions/${name}`);
  go({}, 'run', 'github.com/aws/aws-lambda-go/cmd/build-lambda-zip', '-o', resolve('functions', `${name}.zip`), binary);
}
