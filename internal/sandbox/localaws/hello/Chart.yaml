apiVersion: v2
name: hello
description: One ConfigMap, for the sample events
version: 0.1.0
appVersion: "1"
