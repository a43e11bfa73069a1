import { Construct } from 'constructs';
import { kubernetesResource, type KubernetesResourceProps } from './kubernetes-resource';
import { asText } from './resource';

export interface PatchProps extends KubernetesResourceProps {
  /** `type/name`, such as `deployment/coredns`. */
  readonly resourceName: string;
  /** @default "default" */
  readonly resourceNamespace?: string;
  /** An object, or a list of operations if `patchType` is `json`. */
  readonly applyPatch: object;
  /**
   * What Delete applies. A Secret needs one, since old values are remembered in an annotation.
   * @default - the fields that the patch changed get their old values back
   */
  readonly restorePatch?: object;
  /**
   * A custom resource takes no strategic patch.
   * @default "strategic"
   */
  readonly patchType?: 'strategic' | 'merge' | 'json';
  readonly subresource?: 'scale' | 'status';
}

/** Changes part of an object that something else made, and puts it back on Delete: `Custom::KubernetesPatch`. */
export class Patch extends Construct {
  constructor(scope: Construct, id: string, props: PatchProps) {
    super(scope, id);
    kubernetesResource(this, props, {
      type: 'Custom::KubernetesPatch',
      properties: {
        ResourceName: props.resourceName,
        ResourceNamespace: props.resourceNamespace,
        ApplyPatchJson: asText(this, props.applyPatch),
        RestorePatchJson: asText(this, props.restorePatch),
        PatchType: props.patchType,
        Subresource: props.subresource,
      },
      statements: [],
    });
  }
}
