Description: Ten resources of every kind, for the benchmark
Metadata:
  Common: &common {ServiceToken: !ImportValue cfnkube-KubectlServiceToken, ClusterName: prod}

Resources:
  Namespace:
    Type: Custom::KubernetesManifest
    Properties:
      <<: *common
      Manifest: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
  Settings:
    Type: Custom::KubernetesManifest
    Properties:
      <<: *common
      Namespace: !GetAtt Namespace.Name
      Manifest:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {region: !Ref "AWS::Region"}}
        - {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: app}}
  Migration:
    Type: Custom::KubernetesManifest
    DependsOn: Settings
    Properties:
      <<: *common
      Namespace: shop
      Wait: true
      Manifest: |
        {apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}
  Chart:
    Type: Custom::HelmChart
    DependsOn: Migration
    Properties: {<<: *common, Namespace: shop, Release: web, Chart: web, Repository: "https://charts.invalid", Wait: true}
  Service:
    Type: Custom::KubernetesManifest
    DependsOn: Chart
    Properties:
      <<: *common
      Namespace: shop
      Manifest: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}
  Hostname:
    Type: Custom::KubernetesObjectValue
    Properties: {<<: *common, ObjectType: service, ObjectNamespace: shop, ObjectName: !GetAtt Service.Name, JsonPath: ".status.loadBalancer.ingress[0].hostname"}
  CoreDns:
    Type: Custom::KubernetesPatch
    Properties: {<<: *common, ResourceName: deployment/coredns, ResourceNamespace: kube-system, ApplyPatch: {spec: {replicas: 3}}}
  DefaultClass:
    Type: Custom::KubernetesPatch
    Properties: {<<: *common, ResourceName: storageclass/gp2, ApplyPatch: {metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}}
  Storage:
    Type: Custom::EksAddon
    Properties: {<<: *common, AddonName: aws-ebs-csi-driver}
  Cluster:
    Type: Custom::EksClusterInfo
    Properties: *common
