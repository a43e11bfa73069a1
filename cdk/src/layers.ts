import { isDeepStrictEqual } from 'node:util';
import { Annotations, type CfnResource, Lazy, Stack, Token } from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks';
import type { ILayerVersion } from 'aws-cdk-lib/aws-lambda';
import { type CdkProvider, isV1Cluster, partsOf } from './cdk-provider';
import { layersOf, overridesOf, rendered } from './internals';

/** The layers that a provider makes where its cluster names none. Only older versions of CDK make the second. */
const defaults = ['AwsCliLayer', 'KubectlLayer'];

export function removeLayerConstructs(provider: CdkProvider): void {
  defaults.forEach((id) => provider.node.tryRemoveChild(id));
}

/** Takes kubectl and the AWS CLI off the handler, keeps the app's other layers, and adds ours. */
export function replaceLayers(provider: CdkProvider, ours: ILayerVersion): void {
  const { owner, handler } = partsOf(provider);
  const added = layersOf(owner);
  const listed = listedLayers(provider, added);
  if (!listed) {
    const reason = "An escape hatch sets the handler's Layers to a list that is known only at deployment. Remove it, and give layers of your own to the function's addLayers.";
    provider.node.addValidation({ validate: () => [reason] });
    return;
  }
  const theirs = cdkLayers(provider, added);
  const isTool = (arn: unknown) => {
    const layer = added.find((it) => it.layerVersionArn === arn);
    return layer ? theirs.includes(layer) : isNamedAsTool(provider, arn);
  };
  const kept = listed.filter((arn) => !isTool(arn)) as string[];
  // Ours is last, since a later layer's files replace an earlier one's.
  const wanted = () => [...kept, ...[...layersOf(owner).filter((it) => !added.includes(it)), ours].map((it) => it.layerVersionArn)];
  handler.layers = Lazy.list({ produce: wanted });
  delete overridesOf(handler).Layers;

  const removed = added.filter((it) => isDefault(provider, it)).map((it): unknown => it.layerVersionArn);
  keepExports(handler, listed.filter((arn) => !kept.includes(arn as string) && !removed.includes(arn)));
  const late = "An escape hatch sets the handler's Layers after cfnkube has. Remove it, and give layers of your own to the function's addLayers.";
  provider.node.addValidation({ validate: () => (isDeepStrictEqual(rendered(handler).Layers, Stack.of(handler).resolve(wanted())) ? [] : [late]) });
}

/** The handler's layers after any escape hatch, or nothing if they cannot be told apart. */
function listedLayers(provider: CdkProvider, added: ILayerVersion[]): unknown[] | undefined {
  const { handler } = partsOf(provider);
  const arns = added.map((it) => it.layerVersionArn);
  const text = (list: unknown) => [Stack.of(handler).resolve(list)].flat().map((item) => JSON.stringify(item)).sort().join();
  const plain = (list: unknown) => (Array.isArray(list) && !Token.isUnresolved(list) ? (list as unknown[]) : undefined);
  const property = plain(handler.layers ?? []) ?? (text(handler.layers) === text(arns) ? arns : undefined);
  const overrides = overridesOf(handler);
  if (!('Layers' in overrides)) {
    return property;
  }
  const override = overrides.Layers ?? [];
  // An override of Layers.2 sets one item.
  const byIndex = typeof override === 'object' && !Array.isArray(override) && Object.keys(override).every((key) => /^\d+$/.test(key));
  return byIndex ? property && Object.assign([...property], override).filter(Boolean) : plain(override);
}

function isDefault(provider: CdkProvider, layer: ILayerVersion): boolean {
  return layer.node.scope === provider && defaults.includes(layer.node.id);
}

/** The two layers that the provider itself has added. A property injector adds others before them. */
function cdkLayers(provider: CdkProvider, added: ILayerVersion[]): ILayerVersion[] {
  if (provider instanceof eks.KubectlProvider) {
    const named = provider.node.root.node.findAll().filter(isV1Cluster).flatMap((cluster) => [cluster.awscliLayer, cluster.kubectlLayer]);
    return added.filter((layer) => named.includes(layer) || isDefault(provider, layer));
  }
  // The later modules keep no record, but always add the AWS CLI and then kubectl. noLayers gives one layer for both.
  const first = Math.max(0, added.findIndex((layer, i) => /aws-?cli/i.test(nameOf(layer)) || layer === added[i + 1]));
  return added.slice(first, first + 2);
}

function nameOf(layer: ILayerVersion): string {
  return `${layer.constructor.name} ${layer.node.id} ${layer.layerVersionArn}`;
}

/** Escape hatches often bring another version of kubectl, which only its name gives away. */
function isNamedAsTool(provider: CdkProvider, arn: unknown): boolean {
  const layer = provider.node.root.node.findAll().find((it): it is ILayerVersion => 'layerVersionArn' in it && it.layerVersionArn === arn);
  const text = JSON.stringify(Stack.of(provider).resolve(arn));
  const isTool = /kubectl|aws-?cli/i.test(layer ? nameOf(layer) : text);
  if (isTool) {
    const message = `The layer ${layer?.node.path ?? text} of an escape hatch is left out, since its name is that of kubectl or the AWS CLI. To keep it, give it to the handler's addLayers.`;
    Annotations.of(provider).addWarningV2('cfnkube:layerLeftOut', message);
  }
  return isTool;
}

/**
 * Keeps the export of a layer in another stack. That stack is deployed first, while the handler still imports it.
 *
 * CDK exports whatever a resource refers to before its overrides, so this reference shows in no template. A nested
 * stack would keep a parameter for a layer of its parent, so the reference is in the outermost stack.
 */
function keepExports(handler: CfnResource, arns: unknown[]): void {
  let holder = handler;
  for (let outer; (outer = Stack.of(holder).nestedStackResource); ) {
    holder = outer;
  }
  holder.addMetadata(handler.node.addr, arns);
  holder.addDeletionOverride(`Metadata.${handler.node.addr}`);
}
