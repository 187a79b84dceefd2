package informer

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// metricsIdentity returns the labels of an informer's metrics. client-go publishes metrics for only one
// informer of each name and resource, so each namespace of a [MultiNamespace] reserves a name of its own.
// That name is returned, for release when the namespace leaves.
func (o WatchOptions) metricsIdentity(resource schema.GroupVersionResource) (_ cache.InformerNameAndResource, reserved *cache.InformerName) {
	if o.InformerName == nil || !o.inMultiNamespace {
		return o.InformerName.WithResource(resource), nil
	}
	reserved, err := cache.NewInformerName(o.InformerName.Name() + "/" + resource.GroupResource().String() + "/" + o.Namespace)
	if err != nil {
		klog.Background().Error(err, "Metrics will not be published") // as client-go does for a duplicate
	}
	return reserved.WithResource(resource), reserved
}
