import { CustomResource, type Duration, type RemovalPolicy, Stack } from 'aws-cdk-lib';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { CfnkubeFunction, defaultAddonFunction } from './function';
import { allow, eksArn, grant } from './grant';
import { type IProvider, ProviderBase, type Service } from './service';

export interface ResourceProps {
  /**
   * With `RETAIN` no Delete is sent, so what the resource manages stays as it is.
   * @default RemovalPolicy.DESTROY
   */
  readonly removalPolicy?: RemovalPolicy;
  /**
   * How long CloudFormation waits for an answer, which bounds every other timeout.
   * @default Duration.hours(1)
   */
  readonly serviceTimeout?: Duration;
}

/** The properties of the types that call only the EKS API. */
export interface EksResourceProps extends ResourceProps {
  readonly clusterName: string;
  /** @default - the stack's region */
  readonly region?: string;
  /**
   * CloudFormation does not let a deployed resource change its provider.
   * @default - an addon function that is added to the stack once
   */
  readonly provider?: IProvider;
}

export interface Definition {
  readonly type: string;
  readonly properties: Record<string, unknown>;
  /** What the function needs for this resource. */
  readonly statements: iam.PolicyStatement[];
}

export function ownProvider(scope: Construct, provider: IProvider): ProviderBase {
  if (!(provider instanceof ProviderBase)) {
    throw new Error(`${scope.node.path}: provider must come from new Provider or importProvider`);
  }
  return provider;
}

export function customResource(scope: Construct, service: Service, props: ResourceProps, definition: Definition): CustomResource {
  const resource = new CustomResource(scope, 'Resource', {
    serviceToken: service.serviceToken,
    resourceType: definition.type,
    properties: definition.properties,
    removalPolicy: props.removalPolicy,
    serviceTimeout: props.serviceTimeout,
  });
  scope.node.defaultChild = resource.node.defaultChild;
  grant(resource, service.role, definition.statements);
  if (service instanceof CfnkubeFunction) {
    resource.node.addDependency(service); // for the policy that lets it invoke itself
  }
  return resource;
}

export function eksResource(scope: Construct, props: EksResourceProps, definition: Definition): CustomResource {
  const service = props.provider ? ownProvider(scope, props.provider)._addonService() : defaultAddonFunction(scope);
  return customResource(scope, service, props, {
    type: definition.type,
    properties: { ClusterName: props.clusterName, Region: props.region, ...definition.properties },
    statements: [allow(['eks:DescribeCluster'], eksArn(scope, 'cluster', props.clusterName, props.region)), ...definition.statements],
  });
}

/** As JSON text, since CloudFormation turns every scalar of a native object into a string. */
export function asText(scope: Construct, content: object | string | undefined): string | undefined {
  return typeof content === 'object' ? Stack.of(scope).toJsonString(content) : content;
}
