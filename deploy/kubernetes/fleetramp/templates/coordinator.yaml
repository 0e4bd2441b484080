{{- $labels := include "fleetramp.labels" (list . "coordinator") -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports: [{ name: grpc, port: 7420 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-coordinator
spec:
  # The store has one owner.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      tolerations: {{ include "fleetramp.tolerations" . }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext: { runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532 }
      {{- include "fleetramp.issuer" (list . "coordinator" "coordinator") | nindent 6 }}
      containers:
        - name: coordinator
          image: {{ include "fleetramp.image" . }}
          command: [fleetramp, coordinator, "--listen=0.0.0.0:7420", --state=/var/lib/fleetramp, --tls=/etc/fleetramp/tls]
          args: {{ toJson .Values.coordinator.args }}
          env: [{ name: NVIDIA_VISIBLE_DEVICES, value: void }]
          ports: [{ containerPort: 7420 }]
          readinessProbe:
            tcpSocket: { port: 7420 }
          resources: {{ toJson .Values.coordinator.resources }}
          securityContext: { allowPrivilegeEscalation: false }
          volumeMounts:
            - { name: store, mountPath: /var/lib/fleetramp }
            - { name: tls, mountPath: /etc/fleetramp/tls, readOnly: true }
      volumes:
        {{- $own := dict "secret" (dict "secretName" .Values.tls.coordinatorSecret "defaultMode" 0440) }}
        {{- include "fleetramp.tlsVolumes" (list . $own) | nindent 8 }}
        {{- include "fleetramp.volume" (list . "store") | nindent 8 }}
{{- include "fleetramp.claim" (list . "store" .Values.coordinator.storage) }}
