{{- if not (has .Values.action (list "log" "drain")) }}
{{- fail "action has to be log or drain" }}
{{- end }}
{{- $name := printf "%s-%s" .Release.Name .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # The list gives the topology's labels, and counts the marked nodes against the cap.
  - { apiGroups: [""], resources: [nodes], verbs: [list] }
  {{- if eq .Values.action "drain" }}
  # The taint is part of the node, and the condition is part of its status.
  - { apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace | quote }} }
