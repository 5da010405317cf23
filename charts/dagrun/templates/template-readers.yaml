{{- $name := printf "%s:template-reader" (include "dagrun.clusterName" .) -}}
# A ClusterDagTemplate is for every namespace: any run can store a copy of it, so it keeps no secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
rules:
- apiGroups: [dagrun.dev]
  resources: [clusterdagtemplates]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
{{ include "dagrun.subjects" . }}
{{- if dig "templateReaders" "install" true .Values.AsMap }}
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
