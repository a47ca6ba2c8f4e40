apiVersion: v1
kind: ConfigMap
metadata:
  name: allotter-defaults
  namespace: {{ .Release.Namespace }}
data:
  # An upgrade overwrites these. Put your own files in a ConfigMap named `allotter`, whose keys win.
  # The files are read again when they change.
  reservations.toml: {{- toYaml .Values.reservations | indent 2 | trimPrefix " " }}
  tenants.toml: {{- toYaml .Values.tenants | indent 2 | trimPrefix " " }}
