{{- if .Values.admission.enabled }}
# The library refuses all GPU memory under a quota that it cannot read. Say so when the pod is made.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "vramkeeper.name" . }}
  labels: {{- include "vramkeeper.labels" . | nindent 4 }}
spec:
  {{- include "vramkeeper.annotatedPods" . | nindent 2 }}
  variables:
    - name: quota
      expression: object.metadata.annotations["vramkeeper/quota"].trim().lowerAscii()
  validations:
    - expression: |
        variables.quota == "none" ||
        variables.quota.matches(r"^([0-9]{1,12}(\.[0-9]*)?|\.[0-9]+) *[kmgt]i?b?$") ||
        variables.quota.matches(r"^(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+) *%$") ||
        variables.quota.matches(r"^[0-9]{7,18} *b?$") && int(variables.quota.find("[0-9]+")) >= 1048576
      messageExpression: |
        "the annotation vramkeeper/quota is '" + object.metadata.annotations["vramkeeper/quota"] +
        "', which is not a size; write one such as 8GiB, 512MiB, 25% or none"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "vramkeeper.name" . }}
  labels: {{- include "vramkeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ include "vramkeeper.name" . }}
  validationActions: [Deny]
{{- end }}
