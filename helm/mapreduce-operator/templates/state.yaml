# Both are empty here and filled by the operator. So an upgrade leaves their contents alone, and an
# uninstall removes them. Argo CD leaves the Lease out, and the operator then creates it.
apiVersion: v1
kind: Secret
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{- include "mapreduce.metadata" . | nindent 2 }}
