AWSTemplateFormatVersion: "2010-09-09"
Description: A Helm chart in an existing EKS cluster, with the role that installs it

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

  Podinfo:
    Type: Custom::HelmChart
    # The access entry must outlive the release, or its Delete gets a 401.
    DependsOn: KubectlAccess
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !GetAtt KubectlRole.Arn
      Release: podinfo
      Namespace: podinfo
      CreateNamespace: true
      Repository: https://stefanprodan.github.io/podinfo
      Chart: podinfo
      Version: 6.14.1
      Wait: true
      Timeout: 5m
      Values: !Sub |
        replicaCount: ${Replicas}
        ui:
          message: Deployed by ${AWS::StackName}

Outputs:
  Revision:
    Value: !GetAtt Podinfo.Revision
  AppVersion:
    Value: !GetAtt Podinfo.AppVersion
