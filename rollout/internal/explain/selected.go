package explain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/oarlock-go/oarlock/rollout/internal/kinds"
	"github.com/oarlock-go/oarlock/rollout/internal/workload"
)

// Selected says what holds up pods of one namespace, whatever they belong to.
func Selected(ctx context.Context, c kubernetes.Interface, pods []*corev1.Pod) []Group {
	w := workload.Workload{Kind: kinds.Pod, Client: c}
	return podCauses(w, workload.Pods{Updated: pods}, podWarnings(ctx, w, pods))
}
