AWSTemplateFormatVersion: "2010-09-09"
Description: A LoadBalancer Service, with its hostname as an output of the stack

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
  Service:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      Manifest: |
        [{
          "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"},
          "spec": {"type": "LoadBalancer", "selector": {"app": "web"}, "ports": [{"port": 80}]}
        }]

  Hostname:
    Type: Custom::KubernetesObjectValue
    DependsOn: Service
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      ObjectType: service
      ObjectName: web
      JsonPath: .status.loadBalancer.ingress[0].hostname

Outputs:
  Url:
    Value: !Sub http://${Hostname.Value}
