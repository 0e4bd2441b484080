{{- if .Values.tls.generate }}
{{- $name := printf "%s-authority" .Release.Name -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- /* Of the keys that Helm makes, only this kind is in PKCS #8, which fleetramp reads. */}}
  {{- $authority := genCAWithKey "fleetramp authority" 3650 (genPrivateKey "ed25519") }}
  ca.pem: {{ b64enc $authority.Cert }}
  ca-key.pem: {{ b64enc $authority.Key }}
  {{- end }}
{{- end }}
