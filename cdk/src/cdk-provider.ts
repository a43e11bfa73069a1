import { Names } from 'aws-cdk-lib';
import * as eks from 'aws-cdk-lib/aws-eks';
import * as eksv2 from 'aws-cdk-lib/aws-eks-v2';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type { IConstruct } from 'constructs';

/** A provider that one of CDK's EKS modules deploys, as opposed to one that it imports. */
export type CdkProvider = eks.KubectlProvider | eksv2.KubectlProvider;

export function isCdkProvider(construct: unknown): construct is CdkProvider {
  return construct instanceof eks.KubectlProvider || construct instanceof eksv2.KubectlProvider;
}

/** Imported clusters have no public class, but only those of aws-eks have this member. */
export function isV1Cluster(construct: IConstruct): construct is eks.ICluster {
  return 'kubectlRole' in construct && 'addManifest' in construct;
}

/** The handler's resource, and the construct around it. */
export function partsOf(provider: CdkProvider): { owner: lambda.Function; handler: lambda.CfnFunction } {
  const owner = provider.node.tryFindChild('Handler');
  const handler = owner?.node.defaultChild;
  if (!(owner instanceof lambda.Function && handler instanceof lambda.CfnFunction)) {
    throw new Error(`${provider.node.path} has no function named Handler, so this version of aws-cdk-lib needs a newer cfnkube`);
  }
  return { owner, handler };
}

export function handlerOf(provider: CdkProvider): lambda.CfnFunction {
  return partsOf(provider).handler;
}

/** Reports whether the provider is inside the construct, or serves it as a cluster. */
export function belongsTo(provider: CdkProvider, construct: IConstruct): boolean {
  if (provider.node.scopes.includes(construct) || ('kubectlProvider' in construct && construct.kubectlProvider === provider)) {
    return true;
  }
  // aws-eks keeps no link to a provider. It puts that of an imported cluster in each stack that uses the cluster.
  if (construct instanceof eks.Cluster) {
    return provider === construct.stack.node.tryFindChild('@aws-cdk--aws-eks.KubectlProvider');
  }
  return isV1Cluster(construct) && provider.node.id === `${Names.nodeUniqueId(construct.node)}-KubectlProvider`;
}
