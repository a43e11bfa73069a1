import { Annotations, type CfnResource, Stack } from 'aws-cdk-lib';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type { Asset } from 'aws-cdk-lib/aws-s3-assets';
import type { IConstruct } from 'constructs';
import { addAspect } from './aspects';
import { type CdkProvider, partsOf } from './cdk-provider';
import { codeOf } from './code';
import { overridesOf, rendered } from './internals';
import { removeLayerConstructs, replaceLayers } from './layers';
import { addPreviewAlias } from './preview';
import { forEachProvider } from './reach';
import { warnOfLongTimeouts } from './timeouts';

export interface SwapOptions {
  /**
   * Adds the alias through which `cfnkube diff` and `cfnkube drift` ask the handler, and allows it in the stack's `previewPolicy`.
   * @default false
   */
  readonly preview?: boolean;
}

const swapped = new WeakSet<CdkProvider>();

export function isSwapped(provider: CdkProvider): boolean {
  return swapped.has(provider);
}

/**
 * Has CDK's kubectl handler run cfnkube, from a layer that replaces CDK's two. Only the handler's runtime and layers
 * change, so no custom resource gets an event, and removing this call is the way back.
 *
 * It takes effect at synthesis, which fails if there is no handler to swap.
 *
 * @param scope a cluster of any of CDK's EKS modules, or a stack, stage or app for every handler in it
 */
export function swapKubectlHandler(scope: IConstruct, options?: SwapOptions): void; // eslint-disable-line @typescript-eslint/unified-signatures -- only the next can be given to forEach
export function swapKubectlHandler(scope: IConstruct): void;
export function swapKubectlHandler(scope: IConstruct, options?: SwapOptions): void {
  const change = (provider: CdkProvider) => {
    swap(provider);
    if (options?.preview) {
      addPreviewAlias(partsOf(provider).owner);
    }
  };
  forEachProvider(scope, change, isSwapped);
}

function swap(provider: CdkProvider): void {
  if (isSwapped(provider)) {
    return;
  }
  swapped.add(provider);
  const { handler } = partsOf(provider);
  const { code, runtime } = codeOf('kubectl');
  removeLayerConstructs(provider);
  const layer = new lambda.LayerVersion(provider, 'CfnkubeLayer', { code, description: 'cfnkube - kubectl' });
  const python = handler.runtime;
  handler.runtime = runtime.name; // for aspects that check it
  afterOtherAspects(handler, () => {
    replaceLayers(provider, layer);
    judgeWhatRan(provider, overridesOf(handler).Runtime ?? python);
  });
  // Apps pin the handler's Python by an override, and a second synthesis repeats their aspects.
  addAspect(handler, 'last', () => {
    handler.addPropertyOverride('Runtime', runtime.name);
  });
  provider.node.addValidation({
    validate() {
      warnOfLongTimeouts(provider); // only now is every resource there
      return obstacles(handler);
    },
  });
}

/** Does something once. An aspect on the resource itself runs after those of its scopes, in every version of CDK. */
function afterOtherAspects(resource: CfnResource, action: () => void): void {
  const pending = [action];
  addAspect(resource, 'last', () => pending.pop()?.());
}

/** Looks at the code and the runtime that the handler has without the swap. */
function judgeWhatRan(provider: CdkProvider, runtime: unknown): void {
  const { owner, handler } = partsOf(provider);
  const name = String(Stack.of(provider).resolve(runtime));
  const cdkCode = owner.node.tryFindChild('Code') as Asset | undefined;
  const hasOwnCode = 'Code' in overridesOf(handler) || (handler.code as lambda.CfnFunction.CodeProperty).s3Key !== cdkCode?.s3ObjectKey;
  if (hasOwnCode && name.startsWith('provided')) {
    const reason = "An escape hatch gives the handler a custom runtime of its own, whose bootstrap Lambda would run in place of cfnkube's. Remove its Code and Runtime.";
    provider.node.addValidation({ validate: () => [reason] });
  } else if (hasOwnCode) {
    Annotations.of(provider).addWarningV2('cfnkube:ownCode', 'An escape hatch gives the handler code of its own, which no longer runs after the swap.');
  }
  if (/^python3\.(\d|10)$/.test(name)) {
    Annotations.of(provider).addWarningV2(
      'cfnkube:deprecatedRuntime',
      `Without the swap the handler has ${name}, which Lambda has deprecated. Once Lambda blocks updates to it, neither a rollback of the swap ` +
        "nor the way back can return there. First deploy a newer aws-cdk-lib, or an override of the handler's Runtime, without the swap.",
    );
  }
}

/** Names each escape hatch under which the layer's bootstrap would not run. */
function obstacles(handler: lambda.CfnFunction): string[] {
  const { Runtime, Architectures, Code, PackageType, SnapStart, RuntimeManagementConfig } = rendered(handler) as {
    Runtime?: unknown;
    Architectures?: unknown;
    Code?: { ZipFile?: unknown; ImageUri?: unknown };
    PackageType?: unknown;
    SnapStart?: { ApplyOn?: unknown };
    RuntimeManagementConfig?: { RuntimeVersionArn?: unknown };
  };
  const { runtime, architecture } = codeOf('kubectl');
  const mistakes: [unknown, string][] = [
    [Runtime !== runtime.name, `Runtime after the swap has, which needs ${runtime.name}`],
    [Architectures && JSON.stringify(Architectures) !== JSON.stringify([architecture.name]), `Architectures, and the package's layer is for ${architecture.name}`],
    [Code?.ZipFile, 'Code.ZipFile, which CloudFormation takes only for Python and Node.js'],
    [Code?.ImageUri ?? PackageType === 'Image', 'Code to a container image, which can have no layer'],
    [SnapStart && SnapStart.ApplyOn !== 'None', `SnapStart, which ${runtime.name} lacks`],
    [RuntimeManagementConfig?.RuntimeVersionArn, 'RuntimeManagementConfig to one version of its old runtime'],
  ];
  return mistakes.filter(([found]) => found).map(([, what]) => `An escape hatch sets the handler's ${what}. Remove it, or have it pass over this function.`);
}
