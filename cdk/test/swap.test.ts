import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { KubectlV34Layer } from '@aws-cdk/lambda-layer-kubectl-v34';
import { type App, Stack, Stage } from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as eksv2 from 'aws-cdk-lib/aws-eks-v2';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { CustomResourceConfig } from 'aws-cdk-lib/custom-resources';
import { detachKubectlLayers, importProvider, noLayers, swapKubectlHandler } from 'cfnkube';
import { modules, newApp, newCluster, shop } from './apps';
import { handlers, ofType, only, type Resources, runtimes, synth } from './synth';

const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'a' } };

function without(properties: Record<string, unknown>, ...names: string[]) {
  return Object.fromEntries(Object.entries(properties).filter(([name]) => !names.includes(name)));
}

function differing(before: Resources, after: Resources): string[] {
  const ids = Object.keys({ ...before, ...after }).filter((id) => !isDeepStrictEqual(before[id], after[id]));
  return ids.map((id) => `${after[id] ? 'changed' : 'removed'} ${(before[id] ?? after[id])?.Type ?? ''}`).sort();
}

function importedV1(stack: Stack, name: string): eks.ICluster {
  return eks.Cluster.fromClusterAttributes(stack, name, { clusterName: name, kubectlRoleArn: 'arn:aws:iam::111122223333:role/kubectl' });
}

function publishedZips(app: App): string[] {
  const { files } = JSON.parse(readFileSync(join(app.outdir, 'Shop.assets.json'), 'utf8')) as { files: Record<string, { source: { path: string } }> };
  return Object.values(files).flatMap(({ source }) => /\w+\.zip$/.exec(source.path) ?? []);
}

for (const module of modules) {
  test(`${module}: the swap changes the handler's code and layers, and nothing else`, () => {
    const [original, swapped] = [newApp(), newApp()];
    shop(original, module, 1);
    swapKubectlHandler(shop(swapped, module, 1).cluster);
    const [before, after] = [synth(original), synth(swapped)];

    // aws-eks has its handler in a nested stack, whose template's hash changes.
    const nested = module === 'aws-eks' ? ['changed AWS::CloudFormation::Stack'] : [];
    assert.deepEqual(differing(before, after), [...nested, 'changed AWS::Lambda::Function', 'removed AWS::Lambda::LayerVersion']);
    const [theirs, ours] = [only(handlers(before)), only(handlers(after))];
    const zip = createHash('sha256').update(readFileSync(join(__dirname, '..', '..', 'functions', 'kubectl.zip')));
    assert.ok(theirs.Properties.VpcConfig);
    assert.deepEqual(ours, {
      ...theirs,
      Properties: { ...without(theirs.Properties, 'Layers'), Runtime: 'provided.al2023', Handler: 'bootstrap', Architectures: ['x86_64'], Code: ours.Properties.Code },
    });
    const { S3Key } = ours.Properties.Code as { S3Key: string };
    const { files } = JSON.parse(readFileSync(join(swapped.outdir, 'Shop.assets.json'), 'utf8')) as { files: Record<string, { source: { path: string } }> };
    const uploaded = readFileSync(files[S3Key.replace('.zip', '')]?.source.path ?? '');
    assert.equal(createHash('sha256').update(uploaded).digest('hex'), zip.digest('hex'));
  });

  test(`${module}: a new cluster needs no layer, and uploads none`, () => {
    const app = newApp();
    swapKubectlHandler(app);
    const stack = new Stack(app, 'Shop');
    newCluster(stack, module, noLayers(stack)).addManifest('A', namespace);
    const resources = synth(app);
    assert.deepEqual(runtimes(resources), ['ours']);
    assert.doesNotMatch(JSON.stringify(resources), /no-layer|AwsCliLayer/);
    assert.ok(publishedZips(app).includes('kubectl.zip'));
    // aws-eks has a layer of its own for the function that makes the cluster.
    assert.equal(ofType(resources, 'AWS::Lambda::LayerVersion').length, publishedZips(app).length - 1);
  });

  test(`${module}: noLayers without the swap is refused`, () => {
    const app = newApp();
    const stack = new Stack(app, 'Shop');
    newCluster(stack, module, noLayers(stack));
    assert.throws(() => app.synth(), /KubectlProvider would run CDK's handler without its layers/);
  });

  test(`${module}: the step back has CDK's code and no layers`, () => {
    const [original, detached] = [newApp(), newApp()];
    shop(original, module, 1);
    shop(detached, module, 1);
    detachKubectlLayers(detached);
    assert.deepEqual(only(handlers(synth(detached))).Properties, without(only(handlers(synth(original))).Properties, 'Layers'));
  });

  test(`${module}: a cluster's swap leaves other clusters alone`, () => {
    const app = newApp();
    swapKubectlHandler(newCluster(new Stack(app, 'A'), module));
    newCluster(new Stack(app, 'B'), module);
    const resources = synth(app);
    const inStack = (name: string) => Object.fromEntries(Object.entries(resources).filter(([id]) => id.startsWith(name)));
    assert.deepEqual([runtimes(inStack('A')), runtimes(inStack('B'))], [['ours'], ['theirs']]);
  });
}

test('an imported aws-eks cluster is swapped in every stack that uses it, even later', () => {
  const app = newApp();
  const stack = new Stack(app, 'A');
  const cluster = importedV1(stack, 'prod');
  swapKubectlHandler(cluster);
  cluster.addManifest('A', namespace);
  new eks.KubernetesManifest(new Stack(app, 'B'), 'B', { cluster, manifest: [namespace] });
  importedV1(stack, 'other').addManifest('A', namespace);
  assert.deepEqual(runtimes(synth(app)).sort(), ['ours', 'ours', 'theirs']);
});

test('an imported aws-eks-v2 cluster is swapped by way of the provider that it was given', () => {
  const app = newApp();
  const stack = new Stack(app, 'A');
  const bare = eksv2.Cluster.fromClusterAttributes(stack, 'Bare', { clusterName: 'prod' });
  const kubectlProvider = new eksv2.KubectlProvider(stack, 'Provider', { cluster: bare, kubectlLayer: new KubectlV34Layer(stack, 'Layer') });
  swapKubectlHandler(eksv2.Cluster.fromClusterAttributes(stack, 'Cluster', { clusterName: 'prod', kubectlProvider }));
  assert.deepEqual(runtimes(synth(app)), ['ours']);
});

test('overlapping calls swap once', () => {
  const app = newApp();
  const cluster = importedV1(new Stack(app, 'A'), 'prod');
  cluster.addManifest('A', namespace);
  [app, cluster.stack, cluster, app].forEach(swapKubectlHandler);
  assert.deepEqual(runtimes(synth(app)), ['ours']);
});

test("an app's own choice of Python does not undo the swap", () => {
  const app = newApp();
  swapKubectlHandler(app);
  const stack = new Stack(app, 'A');
  const provider = eks.KubectlProvider.getOrCreate(stack, importedV1(stack, 'prod'));
  (provider.node.findChild('Handler').node.defaultChild as lambda.CfnFunction).addPropertyOverride('Runtime', 'python3.12');
  CustomResourceConfig.of(app).addLambdaRuntime(lambda.Runtime.PYTHON_3_13);
  assert.deepEqual(runtimes(synth(app)), ['ours']);
});

test('a stage is swapped if it exists at the call, and otherwise named in an error', () => {
  const addStage = (app: App) => importedV1(new Stack(new Stage(app, 'Prod'), 'A'), 'prod').addManifest('A', namespace);
  const [early, late] = [newApp(), newApp()];
  addStage(early);
  swapKubectlHandler(early);
  assert.deepEqual(runtimes(synth(early)), ['ours']);

  swapKubectlHandler(late);
  addStage(late);
  assert.throws(() => late.synth(), /could not reach Prod\/A\/.*Call it in that stage's constructor/);
});

test('synthesis fails where there is no handler to swap', () => {
  const scopes = [
    (stack: Stack) => stack.node.root,
    (stack: Stack) => importedV1(stack, 'unused'),
    (stack: Stack) => new eksv2.Cluster(stack, 'Cluster', { version: eksv2.KubernetesVersion.V1_34 }),
    (stack: Stack) => eks.Cluster.fromClusterAttributes(stack, 'C', { clusterName: 'c', kubectlProvider: importProvider(stack, 'P', { stackName: 'cfnkube' }) }),
  ];
  for (const scope of scopes) {
    const app = newApp();
    swapKubectlHandler(scope(new Stack(app, 'A')));
    assert.throws(() => app.synth(), /swapKubectlHandler found no kubectl handler/);
  }
});
