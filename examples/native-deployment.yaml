AWSTemplateFormatVersion: "2010-09-09"
Description: A Deployment written as part of the template, and waited for

Parameters:
  ClusterName:
    Type: String
  KubectlRoleArn:
    Description: A role like the one in manifest.yaml.
    Type: String
  ProviderStack:
    Type: String
    Default: cfnkube
  Image:
    Type: String
    Default: public.ecr.aws/nginx/nginx:1.29
  Replicas:
    Type: Number
    Default: 2

Resources:
  Web:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      Namespace: shop
      CreateNamespace: true
      Wait: true
      Manifest:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: !Ref Replicas
          selector:
            matchLabels: {app: web}
          template:
            metadata:
              labels: {app: web}
            spec:
              containers:
                - name: web
                  image: !Ref Image
                  ports: [{containerPort: 80}]
                  env:
                    - {name: PORT, value: "80"}
                    - {name: REGION, value: !Ref "AWS::Region"}

Outputs:
  Deployment:
    Value: !Sub ${Web.Namespace}/${Web.Name}
