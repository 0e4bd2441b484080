{{- $labels := include "fleetramp.labels" (list . "worker") -}}
# The worker asks for no nvidia.com/gpu, which would keep jobs off the node. It skips a node whose GPUs are in use.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-worker
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      nodeSelector: {{ toJson (merge (dict "kubernetes.io/os" "linux") .Values.worker.nodeSelector) }}
      tolerations: {{ include "fleetramp.tolerations" . }}
      {{- if or .Values.worker.runtimeClassName (lookup "node.k8s.io/v1" "RuntimeClass" "" "nvidia") }}
      runtimeClassName: {{ .Values.worker.runtimeClassName | default "nvidia" }}
      {{- end }}
      serviceAccountName: {{ .Release.Name }}
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      # It is the node's own ports that are tested.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # NVML shows other pods' processes only in the host's process namespace.
      hostPID: true
      terminationGracePeriodSeconds: 120
      {{- include "fleetramp.issuer" (list . "worker" "$(NODE_NAME)") | nindent 6 }}
      containers:
        - name: worker
          image: {{ include "fleetramp.image" . }}
          command:
            - fleetramp
            - worker
            - --coordinator={{ .Release.Name }}:7420
            - --state=/var/lib/fleetramp-worker
            - --tls=/etc/fleetramp/tls
          args: {{ toJson .Values.worker.args }}
          env: [{ name: NVIDIA_VISIBLE_DEVICES, value: all }]
          # It opens the RDMA devices, reads the kernel's log, and lifts the limit on its ranks' locked memory.
          securityContext: { privileged: true }
          volumeMounts:
            - { name: tls, mountPath: /etc/fleetramp/tls, readOnly: true }
            - { name: state, mountPath: /var/lib/fleetramp-worker }
            - { name: journal, mountPath: /var/lib/fleetramp-journal }
            - { name: shm, mountPath: /dev/shm }
        {{- if .Values.check.enabled }}
        - name: check
          image: {{ include "fleetramp.image" . }}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              # NVIDIA's operator may still be installing the driver, so that gets half an hour.
              awaits_the_driver() { [ ! -e /sys/module/nvidia ] && grep -qs 0x10de /sys/bus/pci/devices/*/vendor; }
              while :; do
                for _ in $(seq 180); do awaits_the_driver || break; sleep 10; done
                "$@"
                sleep "$0" & wait
              done
            - {{ .Values.check.intervalSeconds | int | quote }}
            - fleetramp
            - check
            - --level=passive
            - --name=$(NODE_NAME)
            - --state=/var/lib/fleetramp-check
            - --action={{ .Values.action }}
            - --max-drained={{ .Values.maxDrained }}
            - --resume
          args: {{ toJson .Values.check.args }}
          env:
            {{- include "fleetramp.nodeName" . | nindent 12 }}
            - { name: NVIDIA_VISIBLE_DEVICES, value: all }
          securityContext: { privileged: true }
          volumeMounts:
            - { name: check, mountPath: /var/lib/fleetramp-check }
            - { name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
        {{- end }}
      volumes:
        {{- $own := dict "hostPath" (dict "path" .Values.tls.workerHostPath "type" "Directory") }}
        {{- include "fleetramp.tlsVolumes" (list . $own) | nindent 8 }}
        - name: state
          hostPath: { path: /var/lib/fleetramp-worker, type: DirectoryOrCreate }
        # The old values of settings have to outlast the pod, and so does what the node was marked for.
        - name: journal
          hostPath: { path: /var/lib/fleetramp-journal, type: DirectoryOrCreate }
        - name: check
          hostPath: { path: /var/lib/fleetramp-check, type: DirectoryOrCreate }
        - name: shm
          emptyDir: { medium: Memory }
        # Only the check gets the token, and only root can read it, which the ranks are not.
        - name: account
          projected:
            defaultMode: 0400
            sources:
              - serviceAccountToken: { path: token }
              - configMap: { name: kube-root-ca.crt }
