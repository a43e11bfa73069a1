AWSTemplateFormatVersion: "2010-09-09"
Description: A migration Job that must complete before the stack goes on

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
    Description: Changing it runs the Job again.
    Type: String
    Default: public.ecr.aws/docker/library/busybox:1.37

Resources:
  Migration:
    Type: Custom::KubernetesManifest
    Properties:
      ServiceToken:
        Fn::ImportValue: !Sub ${ProviderStack}-KubectlServiceToken
      ClusterName: !Ref ClusterName
      RoleArn: !Ref KubectlRoleArn
      Wait: true
      Timeout: 30m
      # A Job's template is immutable, so a new image needs a new Job.
      Replace: true
      Manifest: !Sub |
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: migrate
        spec:
          backoffLimit: 1
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: migrate
                  image: ${Image}
                  command: [echo, migrated]
