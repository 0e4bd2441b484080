{{- define "fleetramp.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* This gives the labels of one component's pods. It takes the root and the component's name. */}}
{{- define "fleetramp.labels" -}}
app.kubernetes.io/name: fleetramp
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* This gives the class of the volumes, or nothing if the cluster has none to give. */}}
{{- define "fleetramp.storageClass" -}}
{{- $class := .Values.storageClass }}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items }}
{{- if and (not $class) (eq "true" (dig "annotations" "storageclass.kubernetes.io/is-default-class" "" .metadata)) }}
{{- $class = .metadata.name }}
{{- end }}
{{- end }}
{{- $class }}
{{- end }}

{{/* This makes a claim that outlives the release. It takes the root, a name and a size. */}}
{{- define "fleetramp.claim" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" $root.Release.Name (index . 1) }}
{{- $earlier := lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace $name }}
{{- with dig "spec" "storageClassName" (include "fleetramp.storageClass" $root) $earlier }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  annotations: { helm.sh/resource-policy: keep }
spec:
  storageClassName: {{ quote . }}
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: {{ last $ }} }
{{- end }}
{{- end }}

{{/* This gives the volume of that claim. It takes the root and the name. */}}
{{- define "fleetramp.volume" -}}
{{- $root := first . }}
{{- $name := printf "%s-%s" $root.Release.Name (last .) -}}
- name: {{ last . }}
{{- if or (include "fleetramp.storageClass" $root) (lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace $name) }}
  persistentVolumeClaim: { claimName: {{ $name }} }
{{- else }}
  emptyDir: {}
{{- end }}
{{- end }}

{{/* This container issues a pod's certificate. It takes the root, the role and the name. */}}
{{- define "fleetramp.issuer" -}}
{{- if (first .).Values.tls.generate -}}
initContainers:
  - name: certificate
    image: {{ include "fleetramp.image" (first .) }}
    command:
      - sh
      - -ec
      - |
        authority=$(mktemp -d)
        cp /etc/fleetramp/authority/* "$authority"
        touch "$authority/issued.jsonl" "$authority/revoked"
        fleetramp certs issue "$authority" --role "$0" --name "$1" --days 3650
        cp "$authority/$1"/* /etc/fleetramp/tls
        rm -r "$authority"
      - {{ index . 1 }}
      - {{ last . | quote }}
    env:
      {{- include "fleetramp.nodeName" . | nindent 6 }}
      - { name: NVIDIA_VISIBLE_DEVICES, value: void }
    securityContext: { allowPrivilegeEscalation: false }
    volumeMounts:
      - { name: authority, mountPath: /etc/fleetramp/authority, readOnly: true }
      - { name: tls, mountPath: /etc/fleetramp/tls }
{{- end }}
{{- end }}

{{/* These volumes hold a pod's certificate. It takes the root, and the source of one that the site has issued. */}}
{{- define "fleetramp.tlsVolumes" -}}
{{- if (first .).Values.tls.generate -}}
- name: authority
  secret: { secretName: {{ (first .).Release.Name }}-authority, defaultMode: 0440 }
- name: tls
  emptyDir: { medium: Memory }
{{- else -}}
- name: tls
  {{- toYaml (last .) | nindent 2 }}
{{- end }}
{{- end }}

{{- define "fleetramp.nodeName" -}}
- name: NODE_NAME
  valueFrom:
    fieldRef: { fieldPath: spec.nodeName }
{{- end }}

{{/* Nodes are cordoned for a ramp, and a marked node has to be tested again, so neither keeps our pods away. */}}
{{- define "fleetramp.tolerations" -}}
{{- $all := .Values.tolerations }}
{{- range list "fleetramp/unhealthy" "node.kubernetes.io/unschedulable" }}
{{- $all = append $all (dict "key" . "operator" "Exists") }}
{{- end }}
{{- toJson $all }}
{{- end }}
