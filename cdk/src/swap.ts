import { AspectPriority, Aspects, Stage } from 'aws-cdk-lib';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type { IConstruct } from 'constructs';
import { belongsTo, type CdkProvider, handlerOf, isCdkProvider, partsOf } from './cdk-provider';
import { codeOf } from './code';

const swapped = new WeakSet<CdkProvider>();

export function isSwapped(provider: CdkProvider): boolean {
  return swapped.has(provider);
}

/**
 * Puts cfnkube's function in the place of the code of CDK's kubectl handler, and removes the handler's layers.
 * Its role, VPC, environment and service token stay, so no custom resource changes.
 *
 * It takes effect at synthesis, which fails if there is no handler to swap.
 *
 * @param scope a cluster of `aws-eks` or `aws-eks-v2`, or a stack, stage or app for every handler in it
 */
export function swapKubectlHandler(scope: IConstruct): void {
  forEachProvider('swapKubectlHandler', scope, (provider) => {
    if (!swapped.has(provider)) {
      swapped.add(provider);
      removeLayers(provider);
      replaceCode(provider);
    }
  });
}

/**
 * Leaves CDK's own code in the handler, but without its layers, so that it cannot serve an event.
 *
 * This is for the one deployment between cfnkube and CDK's handler. CloudFormation attaches layers before it
 * replaces code, and CDK's layers together with cfnkube's code exceed Lambda's limit.
 *
 * @param scope as for {@link swapKubectlHandler}
 */
export function detachKubectlLayers(scope: IConstruct): void {
  forEachProvider('detachKubectlLayers', scope, removeLayers);
}

function forEachProvider(call: string, scope: IConstruct, change: (provider: CdkProvider) => void): void {
  const stages = scope.node.findAll().filter((construct) => Stage.isStage(construct));
  const home = Stage.of(scope) ?? scope.node.root;
  const changed = new Set<CdkProvider>();
  const isTarget = (construct: IConstruct): construct is CdkProvider =>
    isCdkProvider(construct) && scope.node.findAll().some((inside) => belongsTo(construct, inside));
  const aspect = {
    visit(construct: IConstruct) {
      if (isTarget(construct)) {
        changed.add(construct);
        change(construct);
      }
    },
  };
  // An aspect sees providers that are made after this call, but it does not enter a stage from outside.
  for (const root of new Set([home, ...stages])) {
    Aspects.of(root).add(aspect, { priority: AspectPriority.MUTATING });
  }

  scope.node.addValidation({
    validate() {
      const targets = home.node.findAll().filter(isTarget);
      if (targets.length === 0) {
        return [
          `${call} found no kubectl handler of CDK's here. A cluster has none if it uses an imported provider, if it is of aws-eks-v2 ` +
            'and has no kubectlProviderOptions (pass noLayers(this) as those), or if it is imported and has no Kubernetes resource yet.',
        ];
      }
      return targets
        .filter((provider) => !changed.has(provider) && !(call === 'swapKubectlHandler' && swapped.has(provider)))
        .map((provider) => `${call} could not reach ${provider.node.path}, since a stage is synthesized on its own. Call it in that stage's constructor.`);
    },
  });
}

function removeLayers(provider: CdkProvider): void {
  const handler = handlerOf(provider);
  handler.layers = undefined;
  handler.addPropertyDeletionOverride('Layers');
  provider.node.tryRemoveChild('AwsCliLayer');
}

function replaceCode(provider: CdkProvider): void {
  const { owner, handler } = partsOf(provider);
  const { runtime, architecture, code, handler: entry } = codeOf('kubectl');
  owner.node.tryRemoveChild('Code');
  const { s3Location } = code.bind(owner);
  code.bindToResource(handler);
  handler.code = { s3Bucket: s3Location?.bucketName, s3Key: s3Location?.objectKey };
  handler.handler = entry;
  handler.architectures = [architecture.name];
  handler.runtime = runtime.name;

  // Apps pin the handler's Python by an override, or with CustomResourceConfig, which goes by this entry.
  handler.addPropertyOverride('Runtime', runtime.name);
  for (const note of owner.node.metadata.filter(({ type }) => type === 'aws:cdk:is-custom-resource-handler-runtime-family')) {
    Object.assign(note, { data: lambda.RuntimeFamily.OTHER });
  }
}
