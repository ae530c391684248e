# An agent with a recording sidecar. It needs Kubernetes 1.29 or later, which starts the sidecar
# before the agent and stops it after. The secret `tapeline-remote` holds the AWS_ variables.
# Have the agent send X-Tapeline-Run or traceparent, or all of the pod's traffic is one run.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tapeline
data:
  tapeline.toml: |
    remote = "s3://my-bucket/tapeline"

    [retention]
    local_copies = "1h"

    [[retention.rules]]
    status = "5xx"
    tier = "incident"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: { app: agent }
  template:
    metadata:
      labels: { app: agent }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7411" }
    spec:
      # The agent's own time to stop, and then 30 s for the recorder to drain and ship.
      terminationGracePeriodSeconds: 70
      securityContext: { fsGroup: 10001 }
      initContainers:
        - name: tapeline
          image: tapeline
          restartPolicy: Always
          args: [serve, record, --listen, "127.0.0.1:7410", --admin, "0.0.0.0:7411", --bundle, /shared/roots.pem, --gc]
          workingDir: /settings
          envFrom:
            - secretRef: { name: tapeline-remote }
            # Add the agent's own secrets here, so that they are masked wherever they turn up.
          ports:
            - { name: admin, containerPort: 7411 }
          # No readiness probe: a failing store must not take the agent out of service.
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /data }
            - { name: shared, mountPath: /shared }
            - { name: settings, mountPath: /settings }
            - { name: scratch, mountPath: /tmp }
      containers:
        - name: agent
          image: my-agent
          env:
            - { name: HTTPS_PROXY, value: &proxy "http://127.0.0.1:7410" }
            - { name: https_proxy, value: *proxy }
            - { name: HTTP_PROXY, value: *proxy }
            - { name: http_proxy, value: *proxy }
            - { name: TAPELINE_URL, value: *proxy }
            # The pod's cloud credentials are fetched around the recorder.
            - { name: NO_PROXY, value: &metadata "169.254.169.254,169.254.170.23,metadata.google.internal" }
            - { name: no_proxy, value: *metadata }
            - { name: NODE_USE_ENV_PROXY, value: "1" }
            - { name: SSL_CERT_FILE, value: &roots /shared/roots.pem }
            - { name: REQUESTS_CA_BUNDLE, value: *roots }
            - { name: CURL_CA_BUNDLE, value: *roots }
            - { name: AWS_CA_BUNDLE, value: *roots }
            - { name: NODE_EXTRA_CA_CERTS, value: *roots }
          volumeMounts:
            - { name: shared, mountPath: /shared, readOnly: true }
      volumes:
        # What has not been shipped goes with the pod. To outlast an outage of S3, use a persistent volume.
        - { name: store, emptyDir: {} }
        - { name: shared, emptyDir: {} }
        - { name: scratch, emptyDir: {} }
        - { name: settings, configMap: { name: tapeline } }
