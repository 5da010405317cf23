{{- if .Values.webhook.enabled -}}
{{- $clusterName := include "dagrun.clusterName" . -}}
# The operator fills this with a certificate, and sets the caBundle below.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $clusterName }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $clusterName }}
  annotations:
    {{- /* Without this one, AKS rewrites the webhook, and a GitOps tool would see drift for ever. */}}
    {{- merge (dict) (.Values.webhook.annotations | default dict) (dict "admissions.enforcer/disabled" "true") | toYaml | nindent 4 }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
webhooks:
- name: validate.dagrun.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  # While no operator answers, applies pass, and the next leader checks them.
  failurePolicy: Ignore
  # Well under the 10 seconds that a client waits, or a port that drops packets would fail its writes all the same.
  timeoutSeconds: 5
  clientConfig:
    service:
      name: {{ include "dagrun.name" . }}
      namespace: {{ .Release.Namespace | quote }}
      path: /validate
      port: 443
  rules:
  - apiGroups: [dagrun.dev]
    apiVersions: [v1alpha1]
    resources: [dagruns, dagquotas, dagstores, dagtemplates, crondagruns]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  - apiGroups: [dagrun.dev]
    apiVersions: [v1alpha1]
    resources: [clusterdagtemplates]
    operations: [CREATE, UPDATE]
    scope: Cluster
  matchConditions:
  {{- with .Values.namespaces }}
  {{- /* Not a namespaceSelector: AKS takes that field over, and the next upgrade would conflict with it. */}}
  - name: served-namespace
    expression: {{ printf "request.kind.kind == 'ClusterDagTemplate' || request.namespace in %s" (toJson .) | quote }}
  {{- end }}
  # The operator checks what it creates.
  - name: not-the-operator
    expression: request.userInfo.username != "system:serviceaccount:{{ .Release.Namespace }}:{{ include "dagrun.name" . }}"
  # Cancel, suspend, retry and a new label never wait for the webhook.
  - name: definition-changes
    expression: >-
      oldObject == null || !has(object.spec) || !has(oldObject.spec) ||
      [object.spec, oldObject.spec].exists(spec, spec.exists(field,
        !(field in {"DagRun": ["suspend", "cancel", "requests"], "CronDagRun": ["suspend"], "DagQuota": ["suspend"],
          "DagStore": [], "DagTemplate": [], "ClusterDagTemplate": []}[request.kind.kind]) &&
        !(field in object.spec && field in oldObject.spec && object.spec[field] == oldObject.spec[field])))
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}:webhook
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
rules:
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ $clusterName }}]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}:webhook
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $clusterName }}:webhook"}
{{ include "dagrun.subjects" . }}
{{- end }}
