# NOT RUN ON A CLUSTER. The tests run only the verify container's command, on local folders.
#
# The server starts only if `attest verify` exits 0. Replace the names in capitals, and keep
# trust apart from the model:
#   kubectl create configmap model-trust --from-file=release.pub --from-file=policy.toml
apiVersion: v1
kind: Pod
metadata:
  name: model-server
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    fsGroup: 10001
  volumes:
    # The pod's own copy, so that no other pod can change it after the check.
    - name: model
      emptyDir: {}
    - name: trust
      configMap:
        name: model-trust
  initContainers:
    - name: fetch
      image: IMAGE_WITH_ORAS
      command: [oras, pull, MODEL_REFERENCE, --output, /model]
      volumeMounts:
        - { name: model, mountPath: /model }
    - name: verify
      image: IMAGE_WITH_ATTEST
      command: [attest, verify, /model, --key, /trust/release.pub, --policy, /trust/policy.toml]
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
      volumeMounts:
        - { name: model, mountPath: /model, readOnly: true }
        - { name: trust, mountPath: /trust, readOnly: true }
  containers:
    - name: server
      image: IMAGE_OF_YOUR_SERVER
      volumeMounts:
        - { name: model, mountPath: /model, readOnly: true }
