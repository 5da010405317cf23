{{- if dig "approvalPolicy" "install" true .Values.AsMap -}}
{{- $name := printf "%s-approvals" (include "dagrun.clusterName" . | replace ":" "-") -}}
# Nobody answers an approval in another's name. The API server checks this itself, so it holds while no operator is up.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [dagrun.dev]
      apiVersions: ["*"]
      resources: [dagruns]
      operations: [CREATE, UPDATE]
  matchConditions:
  {{- with .Values.namespaces }}
  - name: served-namespace
    expression: {{ printf "request.namespace in %s" (toJson .) | quote }}
  {{- end }}
  - name: has-requests
    expression: has(object.spec) && has(object.spec.requests)
  validations:
  - expression: >-
      object.spec.requests.all(each, !has(each.by) || each.by == request.userInfo.username ||
        (oldObject != null && has(oldObject.spec) && has(oldObject.spec.requests) && each in oldObject.spec.requests))
    messageExpression: "'the field by of a request must be your own name, which is ' + request.userInfo.username"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "dagrun.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
