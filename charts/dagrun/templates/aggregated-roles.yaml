{{- if .Values.aggregatedRoles.install -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "dagrun.clusterName" . }}:view
  labels:
    {{- include "dagrun.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [dagrun.dev]
  resources: [dagruns, dagquotas, dagstores, dagtemplates, clusterdagtemplates, crondagruns]
  verbs: [get, list, watch]
---
# Without DagQuota and DagStore, which are the administrator's, as a ResourceQuota is. `admin` includes `edit`.
# `dagrun debug` needs no rule here: `edit` may already create pods and exec into them, and `view` must not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "dagrun.clusterName" . }}:edit
  labels:
    {{- include "dagrun.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [dagrun.dev]
  resources: [dagruns, dagtemplates, crondagruns]
  verbs: [create, update, patch, delete, deletecollection]
{{- end }}
