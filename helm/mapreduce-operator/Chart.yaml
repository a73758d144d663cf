apiVersion: v2
name: mapreduce-operator
description: Runs MapReduce jobs written as Python functions
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [mapreduce, batch, python]
