AWSTemplateFormatVersion: "2010-09-09"
Description: Let CoreDNS run on Fargate, and put it back on EC2 when the stack is deleted

Parameters:
  ClusterName:
    Description: A cluster with a Fargate profile that selects CoreDNS in kube-system.
    Type: String
  KubectlRoleArn:
    Description: A role that trusts the patch function's role, and may get and patch deployments in kube-system.
    Type: String
  ProviderStack:
    Type: String
    Default: cfnkube

Resources:
  CoreDnsOnFargate:
    Type: Custom::KubernetesPatch
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-PatchServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      ResourceName: deployment/coredns
      ResourceNamespace: kube-system
      # With no RestorePatchJson, Delete puts back whatever the annotation was.
      ApplyPatchJson: |
        {"spec": {"template": {"metadata": {"annotations": {"eks.amazonaws.com/compute-type": "fargate"}}}}}
