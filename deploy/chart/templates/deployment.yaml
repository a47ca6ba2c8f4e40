apiVersion: apps/v1
kind: Deployment
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: { app.kubernetes.io/name: allotter }
  template:
    metadata:
      labels: { app.kubernetes.io/name: allotter }
    spec:
      serviceAccountName: allotter
      priorityClassName: allotter
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app.kubernetes.io/name: allotter }
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: allotter
          image: {{ quote .Values.image }}
          args:
            - kube
            - --scheduler-name={{ .Values.schedulerName }}
            - --queue={{ .Values.queue }}
            - --reservations=/etc/allotter/reservations.toml
            - --tenants=/etc/allotter/tenants.toml
            - --listen=0.0.0.0:8080
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: http, containerPort: 8080 }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: files, mountPath: /etc/allotter, readOnly: true }
      volumes:
        - name: files
          projected:
            # A later source overwrites an earlier one, so the operator's files win.
            sources:
              - configMap: { name: allotter-defaults }
              - configMap: { name: allotter, optional: true }
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: allotter
# No class but the system's own may be higher, so no workload preempts its scheduler.
value: 1000000000
description: For the pods of the Allotter scheduler itself.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
spec:
  # Unlike a least number of pods, this lets a node be drained when there is only one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: allotter }
---
apiVersion: v1
kind: Service
metadata:
  name: allotter
  namespace: {{ .Release.Namespace }}
  labels: { app.kubernetes.io/name: allotter }
spec:
  selector: { app.kubernetes.io/name: allotter }
  ports:
    - { name: http, port: 8080, targetPort: http }
