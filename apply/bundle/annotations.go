package bundle

// KeepAnnotation marks an object that is never pruned, deleted or recreated,
// with any value but "false". It is read from the live object, so it can come
// from the manifest or be added by hand. Helm's "helm.sh/resource-policy: keep"
// does the same.
const KeepAnnotation = "oarlock-go.github.io/keep"
