{{- if .Values.routine.schedule }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-routine
spec:
  schedule: {{ quote .Values.routine.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The Job fails when a node does, and that is no reason to load the nodes again.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "fleetramp.labels" (list . "routine") | nindent 12 }}
        spec:
          restartPolicy: Never
          tolerations: {{ include "fleetramp.tolerations" . }}
          serviceAccountName: {{ .Release.Name }}
          imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
          securityContext: { runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532 }
          {{- include "fleetramp.issuer" (list . "admin" "routine-job") | nindent 10 }}
          containers:
            - name: routine
              image: {{ include "fleetramp.image" . }}
              command:
                - fleetramp
                - ramp
                - --coordinator={{ .Release.Name }}:7420
                - --tls=/etc/fleetramp/tls
                - --longest-untested={{ .Values.routine.nodes }}
                # A node whose GPUs are in use is skipped.
                - --allow-missing={{ .Values.routine.nodes }}
                - --deadline={{ .Values.routine.deadline }}
                - --topology=kubernetes
                - --action={{ .Values.action }}
                - --max-drained={{ .Values.maxDrained }}
                - --out=/var/lib/fleetramp-reports/run
              args: {{ toJson .Values.routine.args }}
              env:
                - { name: NVIDIA_VISIBLE_DEVICES, value: void }
              securityContext: { allowPrivilegeEscalation: false }
              volumeMounts:
                - { name: reports, mountPath: /var/lib/fleetramp-reports }
                - { name: tls, mountPath: /etc/fleetramp/tls, readOnly: true }
          volumes:
            {{- $own := dict "secret" (dict "secretName" .Values.tls.adminSecret "defaultMode" 0440) }}
            {{- include "fleetramp.tlsVolumes" (list . $own) | nindent 12 }}
            # The coordinator keeps the result and the history.
            - { name: reports, emptyDir: {} }
{{- end }}
