// A new cluster whose kubectl handler is cfnkube, with CDK's own constructs and cfnkube's side by side.
import { App, CfnOutput, Duration, Stack } from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks-v2';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import * as cfnkube from 'cfnkube';

const app = new App();
cfnkube.swapKubectlHandler(app);

const stack = new Stack(app, 'Shop');
const cluster = new eks.Cluster(stack, 'Cluster', {
  clusterName: 'shop',
  version: eks.KubernetesVersion.V1_34,
  kubectlProviderOptions: cfnkube.noLayers(stack),
});

// CDK's own constructs are written as ever.
const namespace = cluster.addManifest('Namespace', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } });

const web = cluster.addHelmChart('Web', {
  chartAsset: new Asset(stack, 'Chart', { path: 'chart' }),
  release: 'web',
  namespace: 'shop',
  values: { replicas: 2 },
});
web.node.addDependency(namespace);

const address = new eks.KubernetesObjectValue(stack, 'Address', {
  cluster,
  objectType: 'service',
  objectName: 'web',
  objectNamespace: 'shop',
  jsonPath: '.spec.clusterIP',
});
address.node.addDependency(web);

// cfnkube's add what CDK lacks. With wait, a workload in this manifest would have to become ready.
const settings = new cfnkube.Manifest(stack, 'Settings', {
  cluster,
  namespace: 'shop',
  manifest: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { web: address.value, region: stack.region } }],
  wait: true,
  timeout: Duration.minutes(5),
});

// Removing this construct puts the old value back.
new cfnkube.Patch(stack, 'NoDefaultToken', {
  cluster,
  resourceName: 'serviceaccount/default',
  resourceNamespace: 'shop',
  applyPatch: { automountServiceAccountToken: false },
}).node.addDependency(namespace);

new cfnkube.Addon(stack, 'PodIdentity', { clusterName: cluster.clusterName, addonName: 'eks-pod-identity-agent', addonVersion: 'latest' });

const info = new cfnkube.ClusterInfo(stack, 'Info', { clusterName: cluster.clusterName });

new CfnOutput(stack, 'KubernetesVersion', { value: info.version });
new CfnOutput(stack, 'SettingsUid', { value: settings.objectUid });
