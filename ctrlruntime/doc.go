// Package ctrlruntime connects oarlock to controller-runtime. It is a module of
// its own, so that programs on plain client-go do not depend on controller-runtime.
package ctrlruntime
