# Replays a suite in four shards. The image holds your agent, its tapes, its tapeline.toml and Tapeline.
apiVersion: batch/v1
kind: Job
metadata:
  name: tapeline-check
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A shard that fails is not tried again, and the others go on.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels: { app: tapeline-check }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: check
          image: my-agent-tests
          command: [sh, -c, 'exec tapeline check --shard "$((JOB_COMPLETION_INDEX + 1))/4"']
          env:
            - { name: TAPELINE_STORE, value: /tmp/store }
          # The default profiles forbid the user namespace that the seal needs. Without a seal, `check` refuses.
          securityContext:
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            allowPrivilegeEscalation: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tapeline-check
spec:
  podSelector:
    matchLabels: { app: tapeline-check }
  policyTypes: [Ingress, Egress]
