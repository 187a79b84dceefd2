package main

import (
	"context"
	"errors"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// newUser returns the config of a ServiceAccount. Unlike the administrator, it is refused by a server that is starting.
func newUser(ctx context.Context, cluster *controlplane.Cluster) (*rest.Config, error) {
	_, err1 := cluster.Kubectl(ctx, "create", "clusterrole", "soak", "--verb=get,list,watch,create,patch,delete",
		"--resource=namespaces,configmaps,services,deployments.apps,customresourcedefinitions,clusterroles")
	_, err2 := cluster.Kubectl(ctx, "patch", "clusterrole", "soak", "--type=json", "-p", `[{"op": "add", "path": "/rules/-", "value":
		{"apiGroups": ["soak.example.com"], "resources": ["apps", "apps/status"], "verbs": ["get", "list", "watch", "patch"]}}]`)
	_, err3 := cluster.Kubectl(ctx, "create", "clusterrolebinding", "soak", "--clusterrole=soak", "--serviceaccount=default:default")
	token, err4 := cluster.Kubectl(ctx, "create", "token", "default", "--duration=48h")
	config := rest.CopyConfig(cluster.Config)
	config.BearerToken = strings.TrimSpace(token)
	return config, errors.Join(err1, err2, err3, err4)
}
