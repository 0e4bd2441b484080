{{- $name := printf "%s-ramp-%s" .Release.Name (toString .Values.ramp.name) }}
{{- if and .Values.ramp.name (not (lookup "batch/v1" "Job" .Release.Namespace $name)) }}
{{- /* The nodes are named, so that one whose worker is not up counts as untested. */}}
{{- $nodes := compact (list .Values.ramp.nodes) }}
{{- if not $nodes }}
{{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- if and (eq (get $labels "app.kubernetes.io/instance") $.Release.Name) (eq (get $labels "app.kubernetes.io/component") "worker") }}
{{- $nodes = append $nodes .spec.nodeName | compact }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $nodes }}
{{- fail "There are no workers yet; install first and set ramp.name in an upgrade, or give ramp.nodes" }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  # The Job and its log outlast the next upgrade.
  annotations: { helm.sh/resource-policy: keep }
spec:
  # The Job fails when the cluster does, and that is no reason to load the cluster again.
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "fleetramp.labels" (list . "ramp") | nindent 8 }}
    spec:
      restartPolicy: Never
      tolerations: {{ include "fleetramp.tolerations" . }}
      serviceAccountName: {{ .Release.Name }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext: { runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532 }
      {{- include "fleetramp.issuer" (list . "admin" "ramp-job") | nindent 6 }}
      containers:
        - name: ramp
          image: {{ include "fleetramp.image" . }}
          command:
            - fleetramp
            - ramp
            - --coordinator={{ .Release.Name }}:7420
            - --tls=/etc/fleetramp/tls
            - {{ printf "--nodes=%s" (join "," (uniq $nodes)) | quote }}
            - --topology=kubernetes
            - --action={{ .Values.action }}
            - --max-drained={{ .Values.maxDrained }}
            - --out=/var/lib/fleetramp-reports/$(POD_NAME)
          args: {{ toJson .Values.ramp.args }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - { name: NVIDIA_VISIBLE_DEVICES, value: void }
          securityContext: { allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: reports, mountPath: /var/lib/fleetramp-reports }
            - { name: tls, mountPath: /etc/fleetramp/tls, readOnly: true }
      volumes:
        {{- $own := dict "secret" (dict "secretName" .Values.tls.adminSecret "defaultMode" 0440) }}
        {{- include "fleetramp.tlsVolumes" (list . $own) | nindent 8 }}
        {{- include "fleetramp.volume" (list . "reports") | nindent 8 }}
{{- include "fleetramp.claim" (list . "reports" .Values.ramp.storage) }}
{{- end }}
