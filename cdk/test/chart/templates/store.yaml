apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  replicas: {{ .Values.replicas | default 1 }}
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec: {containers: [{name: store, image: store}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: store}
data: {{ toJson .Values.data }}
{{- if .Values.extra }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: store-extra}
data: {v: extra}
{{- end }}
