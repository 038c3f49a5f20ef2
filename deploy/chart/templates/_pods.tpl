{{/* What every pod has. Takes the root, the component, and its values. */}}
{{- define "icegauge.pod" -}}
{{- $ := first . -}}
automountServiceAccountToken: false
# They would make variables that begin with ICEGAUGE_ or ETCD_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- if ne (index . 1) "worker" }}
topologySpreadConstraints:
  {{- $selector := include "icegauge.selector" (initial .) }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- $selector | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "icegauge.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a size and a storage class. */}}
{{- define "icegauge.claim" -}}
accessModes: [ReadWriteOnce]
resources:
  requests: {storage: {{ quote .size }}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* A coordinator's or a worker's pod. Takes the root and which of the two. */}}
{{- define "icegauge.server" -}}
{{- $ := first . -}}
{{- $role := last . -}}
{{- $own := get $.Values $role -}}
{{- $etcd := $.Values.etcd -}}
{{- $isWorker := eq $role "worker" -}}
{{- $port := ternary 7461 7460 $isWorker -}}
{{- $settings := and (not $isWorker) $.Values.settingsSecret -}}
{{- $dashboard := and (not $isWorker) $.Values.dashboard.enabled -}}
{{- $project := and (not $isWorker) (or $.Values.project.files $.Values.project.existingSecret) -}}
{{- $stateVolume := not (or $isWorker $.Values.state) -}}
{{- $etcdFiles := or $etcd.existingSecret (not $etcd.endpoints) -}}
{{- $etcdIdentity := and $etcdFiles (or $etcd.clientCertificate (not $etcd.endpoints)) -}}
{{- $secrets := include "icegauge.secrets" $ | fromJson -}}
{{- $mounted := list $secrets.tls $secrets.etcd (dig "tokens" (printf "%s.json" $role) "" $secrets) -}}
{{- $envFrom := $.Values.envFrom -}}
{{- if $project -}}
  {{- /* Rules files are read for each scan, so they need no restart. */ -}}
  {{- $mounted = append $mounted (get $.Values.project.files "project.yaml") -}}
  {{- with $.Values.project.varsSecret }}{{ $envFrom = append $envFrom (dict "secretRef" (dict "name" .)) }}{{ end -}}
{{- end -}}
metadata:
  labels:
    {{- merge (include "icegauge.selector" . | fromYaml) $.Values.podLabels | toYaml | nindent 4 }}
  annotations:
    # Servers read their secrets once, so a change must restart them.
    {{- merge (dict "checksum/secrets" (toJson $mounted | sha256sum)) $.Values.podAnnotations | toYaml | nindent 4 }}
spec:
  {{- include "icegauge.pod" (append . $own) | nindent 2 }}
  serviceAccountName: {{ include "icegauge.serviceAccount" $ | quote }}
  {{- if $isWorker }}
  terminationGracePeriodSeconds: {{ add $own.drainSeconds 15 }}
  {{- end }}
  containers:
    - name: {{ $role }}
      image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      {{- include "icegauge.confined" $ | nindent 6 }}
      args:
        - {{ $role }}
        - --listen=0.0.0.0:{{ $port }}
        - --advertise=$(POD_IP):{{ $port }}
        - --probes=0.0.0.0:7462
        - --log-format={{ $.Values.logFormat }}
        - --tls-cert=/etc/icegauge/tls/tls.crt
        - --tls-key=/etc/icegauge/tls/tls.key
        - --ca=/etc/icegauge/tls/ca.crt
        - --tls-name={{ $.Values.tls.name | default (include "icegauge.host" $) }}
        - --tokens=/etc/icegauge/tokens/{{ $role }}.json
        {{- range $.Values.allow | default (list "/nonexistent") }}
        - {{ printf "--allow=%s" . | quote }}
        {{- end }}
        {{- range $.Values.allowWrite }}
        - {{ printf "--allow-write=%s" . | quote }}
        {{- end }}
        - {{ printf "--etcd=%s" (include "icegauge.etcdEndpoints" $) | quote }}
        {{- $prefix := $etcd.prefix | default (printf "/icegauge/%s/%s" $.Release.Namespace $.Release.Name) }}
        - {{ printf "--etcd-prefix=%s" $prefix | quote }}
        {{- if $etcdFiles }}
        - --etcd-ca=/etc/icegauge/etcd/ca.crt
        {{- end }}
        {{- if $etcdIdentity }}
        - --etcd-cert=/etc/icegauge/etcd/tls.crt
        - --etcd-key=/etc/icegauge/etcd/tls.key
        {{- end }}
        {{- with $etcd.user }}
        - {{ printf "--etcd-user=%s" . | quote }}
        {{- end }}
        {{- if $isWorker }}
        - --threads=$(CPUS)
        - --drain-timeout={{ int $own.drainSeconds }}s
        {{- else }}
        - {{ printf "--state=%s" ($.Values.state | default "/var/lib/icegauge") | quote }}
        {{- end }}
        {{- if $dashboard }}
        - --http=0.0.0.0:7480
        {{- end }}
        {{- if $project }}
        - --project=/etc/icegauge/project/project.yaml
        {{- end }}
        {{- range $own.extraArgs }}
        - {{ quote . }}
        {{- end }}
      env:
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        - {name: TMPDIR, value: /spill}
        - {name: ICEGAUGE_SPILL_LIMIT, value: {{ quote $own.spill.size }}}
        {{- if $isWorker }}
        {{- $_ := required "worker.resources.requests.cpu sets a worker's threads" (dig "requests" "cpu" nil $own.resources) }}
        {{- $_ := required "worker.resources.limits.memory sets a worker's budget" (dig "limits" "memory" nil $own.resources) }}
        - {name: CPUS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
        {{- end }}
        {{- if $settings }}
        - {name: PYICEBERG_HOME, value: /etc/icegauge/settings}
        {{- end }}
        {{- if $etcd.user }}
        - name: ICEGAUGE_ETCD_PASSWORD
          valueFrom:
            secretKeyRef: {name: {{ required "etcd.user needs etcd.passwordSecret" $etcd.passwordSecret | quote }}, key: password}
        {{- end }}
        {{- range $.Values.env }}
        - {{ toJson . }}
        {{- end }}
      envFrom: {{ toJson $envFrom }}
      ports:
        - {name: grpc, containerPort: {{ $port }}}
        - {name: probes, containerPort: 7462}
        {{- if $dashboard }}
        - {name: dashboard, containerPort: 7480}
        {{- end }}
      startupProbe: {grpc: {port: 7462}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 90}
      readinessProbe: {grpc: {port: 7462, service: ready}, periodSeconds: 5, timeoutSeconds: 5}
      livenessProbe: {grpc: {port: 7462}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6}
      {{- /* The scheduler does not count an emptyDir's size. A request of the operator's own comes first. */}}
      {{- $disk := dict "requests" (dict "ephemeral-storage" (ternary "256Mi" $own.spill.size (not (empty $own.spill.storageClass)))) }}
      resources: {{ merge (deepCopy $own.resources) $disk | toJson }}
      volumeMounts:
        - {name: tls, mountPath: /etc/icegauge/tls, readOnly: true}
        - {name: tokens, mountPath: /etc/icegauge/tokens, readOnly: true}
        - {name: spill, mountPath: /spill}
        {{- if $etcdFiles }}
        - {name: etcd, mountPath: /etc/icegauge/etcd, readOnly: true}
        {{- end }}
        {{- if $settings }}
        - {name: settings, mountPath: /etc/icegauge/settings, readOnly: true}
        {{- end }}
        {{- if $project }}
        - {name: project, mountPath: /etc/icegauge/project, readOnly: true}
        {{- end }}
        {{- if $stateVolume }}
        - {name: state, mountPath: /var/lib/icegauge}
        {{- end }}
        {{- range $.Values.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    {{- include "icegauge.secretVolume" (list $ "tls" "ca.crt" "tls.crt" "tls.key") | nindent 4 }}
    {{- include "icegauge.secretVolume" (list $ "tokens" (printf "%s.json" $role)) | nindent 4 }}
    - name: spill
      {{- if $own.spill.storageClass }}
      ephemeral:
        volumeClaimTemplate:
          spec:
            {{- include "icegauge.claim" $own.spill | nindent 12 }}
      {{- else }}
      emptyDir: {sizeLimit: {{ quote $own.spill.size }}}
      {{- end }}
    {{- if $etcdIdentity }}
    {{- include "icegauge.secretVolume" (list $ "etcd" "ca.crt" "tls.crt" "tls.key") | nindent 4 }}
    {{- else if $etcdFiles }}
    {{- include "icegauge.secretVolume" (list $ "etcd" "ca.crt") | nindent 4 }}
    {{- end }}
    {{- if $settings }}
    - {name: settings, secret: {secretName: {{ quote $settings }}, defaultMode: 288}}
    {{- end }}
    {{- if $project }}
    - {name: project, secret: {secretName: {{ include "icegauge.secretName" (list $ "project") | quote }}, defaultMode: 288}}
    {{- end }}
    {{- if $stateVolume }}
    - {name: state, persistentVolumeClaim: {claimName: {{ include "icegauge.name" $ }}-state}}
    {{- end }}
    {{- range $.Values.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{/* Takes the root, a kind, and the only keys that the pod may see. The mode is 0440. */}}
{{- define "icegauge.secretVolume" -}}
- name: {{ index . 1 }}
  secret:
    secretName: {{ include "icegauge.secretName" (slice . 0 2) | quote }}
    defaultMode: 288
    items:
      {{- range slice . 2 }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
{{- end }}

{{/* Takes the root, a component, and how many of its pods may be evicted at once. */}}
{{- define "icegauge.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "icegauge.metadata" (list (first .) (printf "-%s" (index . 1))) | nindent 2 }}
spec:
  maxUnavailable: {{ last . }}
  selector:
    matchLabels:
      {{- include "icegauge.selector" (initial .) | nindent 6 }}
{{- end }}
