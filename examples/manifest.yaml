AWSTemplateFormatVersion: "2010-09-09"
Description: A namespace and a web server in an existing EKS cluster, with the role that applies them

Parameters:
  ClusterName:
    Type: String
  ProviderStack:
    Description: The stack that sam deploy made.
    Type: String
    Default: cfnkube
  Replicas:
    Type: Number
    Default: 2

Resources:
  KubectlRole:
    Type: AWS::IAM::Role
    Properties:
      # Unless KubectlRoleArns says otherwise, the function may assume only roles under this path.
      Path: /cfnkube/
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal:
              AWS:
                Fn::ImportValue: !Sub ${ProviderStack}-KubectlHandlerRoleArn

  KubectlAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt KubectlRole.Arn
      AccessPolicies:
        - PolicyArn: !Sub arn:${AWS::Partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy
          AccessScope: {Type: cluster}

  Web:
    Type: Custom::KubernetesManifest
    # The access entry must outlive the objects, or their Delete gets a 401.
    DependsOn: KubectlAccess
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !GetAtt KubectlRole.Arn
      Manifest: !Sub |
        [
          {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "hello"}},
          {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web", "namespace": "hello"},
            "spec": {
              "replicas": ${Replicas},
              "selector": {"matchLabels": {"app": "web"}},
              "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [{"name": "web", "image": "public.ecr.aws/nginx/nginx:1.29"}]}
              }
            }
          }
        ]
