//go:build !linux

package controlplane

import "os/exec"

// dieWithParent has no equivalent here; Cluster.Stop ends the children.
func dieWithParent(*exec.Cmd) {}
