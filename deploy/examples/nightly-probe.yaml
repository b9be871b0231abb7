# Tries every credential each night, idle ones too. The Job fails if any has a problem, and its
# log says which. It needs on-call.yaml, whose grant gives no token. Replace the image.
apiVersion: batch/v1
kind: CronJob
metadata: {name: probe-credentials, namespace: credbroker-on-call}
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 3600
      template:
        spec:
          restartPolicy: Never
          serviceAccountName: on-call
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            fsGroup: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: credbroker
            image: credbroker:0.0.0-dev
            args: [status, --probe, --all]
            env:
            - {name: CREDBROKER_BROKER, value: "credbroker-headless.credbroker-system.svc:8443"}
            - {name: CREDBROKER_CA, value: /etc/credbroker/ca.crt}
            - {name: CREDBROKER_ENROLL_TOKEN_FILE, value: /etc/credbroker/token}
            resources:
              requests: {cpu: 10m, memory: 32Mi}
              limits: {memory: 256Mi}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
            volumeMounts:
            - {name: credbroker, mountPath: /etc/credbroker, readOnly: true}
          volumes:
          - name: credbroker
            projected:
              sources:
              - configMap: {name: credbroker-trust, items: [{key: ca.crt, path: ca.crt}]}
              - serviceAccountToken: {path: token, audience: credbroker-enroll}
