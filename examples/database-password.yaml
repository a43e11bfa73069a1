AWSTemplateFormatVersion: "2010-09-09"
Description: A generated database password as a Kubernetes Secret, without the password in the template

Parameters:
  ClusterName:
    Type: String
  KubectlRoleArn:
    Description: A role like the one in manifest.yaml.
    Type: String
  ProviderStack:
    Type: String
    Default: cfnkube

Resources:
  # The provider stack's SecretArns must cover this secret.
  Password:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString:
        SecretStringTemplate: '{"username": "app"}'
        GenerateStringKey: password

  Credentials:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      ResolveSecrets: true
      Manifest: !Sub |
        apiVersion: v1
        kind: Secret
        metadata:
          name: database
        stringData:
          username: app
          password: ((secretsmanager:${Password}:SecretString:password))
