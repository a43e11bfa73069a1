import { type CustomResource, Fn, Lazy } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { eksResource, type EksResourceProps } from './resource';

export type ClusterInfoProps = EksResourceProps;

/**
 * Reads an existing cluster at deployment: `Custom::EksClusterInfo`. It asks only for the values that the app
 * uses, since an answer holds at most 4096 bytes. A value that the cluster lacks is empty.
 */
export class ClusterInfo extends Construct {
  readonly #resource: CustomResource;
  readonly #used = new Set(['Arn']);

  constructor(scope: Construct, id: string, props: ClusterInfoProps) {
    super(scope, id);
    this.#resource = eksResource(this, props, {
      type: 'Custom::EksClusterInfo',
      properties: { DefaultAttributes: false, Attributes: Lazy.uncachedList({ produce: () => [...this.#used].sort() }) },
      statements: [],
    });
  }

  /** Any value of DescribeCluster's reply, by a path such as `AccessConfig.AuthenticationMode` or `Tags.team`. */
  attribute(path: string): string {
    this.#used.add(path);
    return this.#resource.getAttString(path);
  }

  /** Like `attribute`, for a list such as `ResourcesVpcConfig.SubnetIds`. */
  listAttribute(path: string): string[] {
    return Fn.split(',', this.attribute(path));
  }

  get clusterArn(): string {
    return this.attribute('Arn');
  }

  get clusterEndpoint(): string {
    return this.attribute('Endpoint');
  }

  /** In base64. */
  get clusterCertificateAuthorityData(): string {
    return this.attribute('CertificateAuthorityData');
  }

  get clusterSecurityGroupId(): string {
    return this.attribute('ClusterSecurityGroupId');
  }

  get openIdConnectIssuerUrl(): string {
    return this.attribute('OpenIdConnectIssuerUrl');
  }

  /** The issuer without `https://`, as a trust policy has it. */
  get openIdConnectIssuer(): string {
    return this.attribute('OpenIdConnectIssuer');
  }

  /** The Kubernetes version. */
  get version(): string {
    return this.attribute('Version');
  }

  get vpcId(): string {
    return this.attribute('ResourcesVpcConfig.VpcId');
  }
}
