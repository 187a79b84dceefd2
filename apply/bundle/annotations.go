package bundle

// KeepAnnotation marks an object that is never pruned, deleted or recreated,
// with any value but "false". It is read from the live object, so it can come
// from the manifest or be added by hand. Helm's "helm.sh/resource-policy: keep"
// does the same.
const KeepAnnotation = "oarlock-go.github.io/keep"

// InitialAnnotation lists paths of its object that are set at creation and then
// left to others, as [apply.Options].Initial describes. Separate them with commas
// or line breaks:
//
//	oarlock-go.github.io/initial: spec.replicas, spec.template.spec.containers[name=app].resources
//
// It is read from the object that you give, not from the live one.
const InitialAnnotation = "oarlock-go.github.io/initial"

// IfAbsentAnnotation is like [InitialAnnotation], for [apply.Options].IfAbsent:
// each path is written whenever the live object lacks it.
const IfAbsentAnnotation = "oarlock-go.github.io/if-absent"
