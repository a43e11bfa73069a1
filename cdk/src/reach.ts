import * as cdk from 'aws-cdk-lib';
import { Provider } from 'aws-cdk-lib/custom-resources';
import type { IConstruct } from 'constructs';
import { addAspect } from './aspects';
import { belongsTo, type CdkProvider, isCdkProvider } from './cdk-provider';

/**
 * Changes each of CDK's providers in a scope, at synthesis, which fails if there is none or one is out of reach.
 *
 * @param isChanged also counts what another call has done
 */
export function forEachProvider(scope: IConstruct, change: (provider: CdkProvider) => void, isChanged: (provider: CdkProvider) => boolean): void {
  const isTarget = (construct: IConstruct): construct is CdkProvider =>
    isCdkProvider(construct) && scope.node.findAll().some((inside) => belongsTo(construct, inside));
  // An aspect sees providers that are made after this call, but it does not enter a stage from outside.
  const entered = new Set<IConstruct>();
  const enter = (stage: IConstruct) => {
    if (!entered.has(stage)) {
      entered.add(stage);
      addAspect(stage, 'early', (construct) => {
        if (isTarget(construct)) {
          change(construct);
        }
      });
    }
  };
  const home = stageOf(scope);
  [home, ...scope.node.findAll().filter((construct) => cdk.Stage.isStage(construct))].forEach(enter);
  onNewFramework(scope.node.root, (provider) => {
    if (provider.node.scopes.includes(scope)) {
      enter(stageOf(provider));
    }
  });

  scope.node.addValidation({
    validate() {
      const targets = home.node.findAll().filter(isTarget);
      if (targets.length === 0) {
        return [
          "swapKubectlHandler found no kubectl handler of CDK's here. A cluster has none if it uses an imported provider, if it is of aws-eks-v2 " +
            'and has no kubectlProviderOptions (pass noLayers(this) as those), or if it is imported and has no Kubernetes resource yet.',
        ];
      }
      return targets
        .filter((provider) => !isChanged(provider))
        .map(
          (provider) =>
            `swapKubectlHandler could not reach ${provider.node.path}, since a stage is synthesized on its own. Call it once that stage exists and ` +
            "before a pipeline takes it: in the stage's constructor or, with EKS Blueprints, on the line after the pipeline's build()." +
            (hasInjectors ? ' A call right after new App() works too.' : ''),
        );
    },
  });
}

function stageOf(construct: IConstruct): IConstruct {
  return cdk.Stage.of(construct) ?? construct.node.root;
}

const hasInjectors = 'PROPERTY_INJECTION_ID' in Provider;

/**
 * Tells of each construct in which CDK's provider framework is made from now on. Unlike an aspect, a property injector
 * reaches the stages that a pipeline makes and synthesizes later. Older versions of CDK have none.
 */
function onNewFramework(root: IConstruct, tell: (scope: IConstruct) => void): void {
  if (hasInjectors) {
    const injectors = cdk.PropertyInjectors.of(root);
    const earlier = injectors.for(Provider.PROPERTY_INJECTION_ID);
    injectors.add({
      constructUniqueId: Provider.PROPERTY_INJECTION_ID,
      inject(props: unknown, context): unknown {
        tell(context.scope);
        return earlier ? earlier.inject(props, context) : props;
      },
    });
  }
}
