import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { Annotations, type App, Duration, PropertyInjectors, Stack, Stage } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as cr from 'aws-cdk-lib/custom-resources';
import { HelmChart, importProvider, Manifest, noLayers, ObjectValue, Provider, swapKubectlHandler } from 'cfnkube';
import { importedV1, isOldest, later, modules, newApp, newCluster, newLayer, newProvider } from './clusters';
import { handlers, inStack, ofType, only, type Resources, runtimes, statements, synth, warnings } from './synth';

const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'a' } };

function differing(before: Resources, after: Resources): string[] {
  const ids = Object.keys({ ...before, ...after }).filter((id) => !isDeepStrictEqual(before[id], after[id]));
  return ids.map((id) => `${before[id] ? (after[id] ? 'changed' : 'removed') : 'added'} ${(before[id] ?? after[id])?.Type ?? ''}`).sort();
}

function read(app: App, file: string): string {
  return readFileSync(join(app.outdir, file), 'utf8');
}

for (const module of modules) {
  test(`${module}: the swap changes the handler's runtime and layers and nothing else, and the layer's export stays`, () => {
    const [original, swapped] = [newApp(), newApp()].map((app, i) => {
      const cluster = newCluster(new Stack(app, 'Shop'), module, { kubectlLayer: newLayer(new Stack(app, 'Layers'), 'Layer') });
      cluster.addManifest('A', namespace);
      cluster.addHelmChart('B', { chart: 'b' });
      newProvider(new Stack(app, 'Bystander'), module);
      if (i === 1) {
        swapKubectlHandler(cluster);
      }
      return app;
    }) as [App, App];
    const [before, after] = [synth(original), synth(swapped)];

    // aws-eks has its handler in a nested stack, whose template's hash changes.
    const nested = module === 'aws-eks' ? ['changed AWS::CloudFormation::Stack'] : [];
    assert.deepEqual(differing(before, after), ['added AWS::Lambda::LayerVersion', ...nested, 'changed AWS::Lambda::Function', 'removed AWS::Lambda::LayerVersion']);
    const [theirs, ours] = [only(handlers(inStack(before, 'Shop'))), only(handlers(inStack(after, 'Shop')))];
    const [id, layer] = only(Object.entries(after).filter(([id]) => !(id in before)));
    assert.ok(theirs.Properties.VpcConfig);
    assert.deepEqual(ours, { ...theirs, Properties: { ...theirs.Properties, Runtime: 'provided.al2023', Layers: [{ Ref: id.split('/')[1] }] } });
    const { files } = JSON.parse(read(swapped, 'Shop.assets.json')) as { files: Record<string, { source: { path: string } }> };
    const uploaded = files[(layer.Properties.Content as { S3Key: string }).S3Key.replace('.zip', '')];
    assert.match(uploaded?.source.path ?? '', /functions\/kubectl\.zip$/);

    assert.match(JSON.stringify(theirs), /"Fn::ImportValue":"Layers:/);
    assert.doesNotMatch(JSON.stringify(inStack(after, 'Shop')), /Layers:/, 'so the next deployment can remove the export');
    assert.equal(read(swapped, 'Layers.template.json'), read(original, 'Layers.template.json'));
  });

  test(`${module}: noLayers needs the swap, and the swap adds the preview alias on request`, () => {
    const [app, refused] = [newApp(), newApp()];
    swapKubectlHandler(app);
    const [asked, unasked] = [new Stack(app, 'Asked'), new Stack(app, 'Unasked')];
    const { cluster } = newProvider(asked, module, noLayers(asked));
    swapKubectlHandler(cluster, { preview: true });
    swapKubectlHandler(asked, { preview: true });
    newProvider(unasked, module, noLayers(unasked));
    Template.fromStack(asked); // fails on a cycle
    const resources = synth(app);
    assert.deepEqual(runtimes(resources), ['ours', 'ours']);
    assert.doesNotMatch(JSON.stringify(resources) + read(app, 'Unasked.assets.json'), /no-layer|AwsCliLayer|layer\.zip/);

    const { FunctionName, ...alias } = only(ofType(resources, 'AWS::Lambda::Alias')).Properties;
    assert.deepEqual(alias, { Name: 'preview', FunctionVersion: '$LATEST' });
    const target = only(Object.entries(inStack(resources, 'Asked')).filter(([id]) => id.endsWith(`/${(FunctionName as { Ref: string }).Ref}`)));
    assert.deepEqual(runtimes(Object.fromEntries([target])), ['ours'], "never the framework's function");
    const invoke = only(statements(resources, 'AWS::IAM::ManagedPolicy').filter(({ Action }) => Action === 'lambda:InvokeFunction'));
    assert.match(JSON.stringify(invoke.Resource), /^{"(Ref|Fn::GetAtt)":.*HandlerPreviewAlias/);
    assert.match(read(app, 'Asked.template.json'), /"CfnkubePreviewPolicyArn"/);

    const stack = new Stack(refused, 'A');
    newProvider(stack, module, noLayers(stack));
    assert.throws(() => refused.synth(), /Provider would run CDK's handler without its layers/);
  });
}

test('an imported aws-eks cluster is swapped in every stack that uses it, even later, and once however often it is asked', () => {
  const app = newApp();
  const stack = new Stack(app, 'A');
  const cluster = importedV1(stack, 'prod');
  [cluster, cluster].forEach(swapKubectlHandler);
  cluster.addManifest('A', namespace);
  new eks.KubernetesManifest(new Stack(app, 'B'), 'B', { cluster, manifest: [namespace] });
  importedV1(stack, 'other').addManifest('A', namespace);
  const resources = synth(app);
  assert.deepEqual(runtimes(resources).sort(), ['ours', 'ours', 'theirs']);
  assert.equal(ofType(inStack(resources, 'B'), 'AWS::Lambda::LayerVersion').length, 1, 'older versions make a kubectl layer of their own');
});

test('a stage that a pipeline synthesizes is swapped, or else the error names a step that works', () => {
  const newStage = (app: App) => {
    const stage = new Stage(app, 'Prod');
    importedV1(new Stack(stage, 'A'), 'prod').addManifest('A', namespace);
    return stage;
  };
  const step = /could not reach Prod\/A\/.*on the line after the pipeline's build\(\)/;
  const [first, between, last] = [newApp(), newApp(), newApp()];
  const stage = newStage(between);
  swapKubectlHandler(between);
  stage.synth();
  assert.deepEqual(runtimes(synth(between)), ['ours']);

  newStage(last).synth();
  swapKubectlHandler(last);
  assert.throws(() => last.synth(), step);

  if (!isOldest) {
    const inject = (props: cr.ProviderProps) => ({ ...props, providerFunctionName: 'injected' });
    PropertyInjectors.of(first).add({ constructUniqueId: cr.Provider.PROPERTY_INJECTION_ID, inject });
  }
  swapKubectlHandler(first);
  newStage(first).synth();
  if (isOldest) {
    assert.throws(() => first.synth(), step);
  } else {
    assert.deepEqual(runtimes(synth(first)), ['ours']);
    assert.match(JSON.stringify(synth(first)), /"FunctionName":"injected"/, "the app's own injector still works");
  }
});

test('synthesis fails where there is no handler to swap', () => {
  const scopes = [
    (stack: Stack) => stack.node.root,
    (stack: Stack) => importedV1(stack, 'unused'),
    (stack: Stack) => eks.Cluster.fromClusterAttributes(stack, 'C', { clusterName: 'c', kubectlProvider: importProvider(stack, 'P', { stackName: 'cfnkube' }) }),
    ...modules.slice(1, 2).map(later).map((v2) => (stack: Stack) => new v2.Cluster(stack, 'Cluster', { version: v2.KubernetesVersion.V1_34 })),
  ];
  for (const scope of scopes) {
    const app = newApp();
    swapKubectlHandler(scope(new Stack(app, 'A')));
    assert.throws(() => app.synth(), /swapKubectlHandler found no kubectl handler/);
  }
});

test('synthesis warns of a timeout that a swapped handler cannot hold, and of a Python to which there may be no way back', () => {
  const app = newApp();
  const stack = new Stack(app, 'A');
  const cluster = importedV1(stack, 'prod');
  swapKubectlHandler(cluster);
  const chart = { chart: 'a', release: 'a', timeout: Duration.minutes(15) };
  cluster.addHelmChart('Long', chart);
  cluster.addHelmChart('Short', { ...chart, timeout: Duration.seconds(690) });
  cluster.addHelmChart('Atomic', { ...chart, timeout: Duration.minutes(8), atomic: true });
  new HelmChart(new Stack(app, 'B'), 'Ours', { cluster, ...chart });
  new Manifest(stack, 'Manifest', { cluster, manifest: [], timeout: Duration.minutes(20) });
  new ObjectValue(stack, 'Value', { cluster, nonResourceUrl: '/version', timeout: Duration.minutes(12) });
  new HelmChart(stack, 'Direct', { cluster, ...chart, provider: new Provider(stack, 'Provider', { clusterName: 'prod' }) });
  Annotations.of(cluster.addHelmChart('Acknowledged', chart)).acknowledgeWarning('cfnkube:longTimeout');
  importedV1(stack, 'unswapped').addHelmChart('Theirs', chart);
  const found = warnings(app).flatMap((text) => /(\w+)\/Resource\/Default "The timeout is (\d+) s.* wait (\d+) s.* (\d+) s in/.exec(text)?.slice(1).join(' ') ?? []);
  assert.deepEqual(found.sort(), ['Atomic 480 460 540', 'Long 900 690 810', 'Manifest 1200 690 810', 'Ours 900 690 810', 'Value 720 690 810']);
  assert.equal(warnings(app).filter((text) => text.includes('has python3.10, which Lambda has deprecated')).length, isOldest ? 2 : 0);
});
