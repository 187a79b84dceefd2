# Clusters hold inventories like this one. Never edit it: add a file for a new version.
apiVersion: v1
kind: ConfigMap
metadata:
  name: oarlock-bundle-shop
  namespace: default
  labels:
    applyset.kubernetes.io/id: applyset-iv_6srQN0fjDtYoqdNxAWng9OP4529psntrdF15cc-w-v1
  annotations:
    applyset.kubernetes.io/tooling: oarlock/v1
    applyset.kubernetes.io/contains-group-kinds: Deployment.apps,Job.batch,Secret
    applyset.kubernetes.io/additional-namespaces: billing,web
    oarlock-go.github.io/jobs: '{"version":1,"jobs":{"default/migrate":"0725acd3d45ee536c34ff436e00aa147310fac6569cab635cd54550b46cf936a"}}'
