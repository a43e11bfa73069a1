AWSTemplateFormatVersion: "2010-09-09"
Description: A project's release manifest, by URL

Parameters:
  ClusterName:
    Type: String
  KubectlRoleArn:
    Description: A role like the one in manifest.yaml.
    Type: String
  ProviderStack:
    Type: String
    Default: cfnkube
  Version:
    Type: String
    Default: v3.5.1
  Sha256:
    Description: The file's SHA-256, which makes sure that a rollback gets the same content. Optional.
    Type: String
    Default: ""

Resources:
  ArgoCd:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      ManifestUrl: !Sub https://raw.githubusercontent.com/argoproj/argo-cd/${Version}/manifests/install.yaml
      Sha256: !Ref Sha256
      Namespace: argocd
      CreateNamespace: true
