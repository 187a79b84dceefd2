package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

var certificates = schema.GroupVersionResource{Group: "bench.example.com", Version: "v1", Resource: "certificates"}

const certificateCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: certificates.bench.example.com}
spec:
  group: bench.example.com
  scope: Namespaced
  names: {kind: Certificate, plural: certificates}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

// certificate is a small custom resource, such as an Ingress's certificate. No two have an owner, a name,
// a host, a time or a fingerprint in common.
func certificate(i int) *unstructured.Unstructured {
	digest := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i)))
	app := "app-" + digest[:8]
	at := func(days int) string {
		return time.Unix(int64(1790000000+i*601+days*86400), 0).UTC().Format(time.RFC3339)
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": certificates.GroupVersion().String(), "kind": "Certificate",
		"metadata": map[string]any{
			"namespace": fmt.Sprint("team-", i%10), "name": app + "-tls", "uid": string(uuid.NewUUID()), "generation": int64(1), "creationTimestamp": at(0),
			"labels":          map[string]any{"app.kubernetes.io/name": app, "app.kubernetes.io/managed-by": "Helm"},
			"ownerReferences": []any{map[string]any{"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": app, "uid": string(uuid.NewUUID()), "controller": true}},
		},
		"spec": map[string]any{
			"secretName": app + "-tls", "dnsNames": []any{app + ".example.com", "www." + app + ".example.com"}, "duration": "2160h",
			"issuerRef":  map[string]any{"group": "bench.example.com", "kind": "ClusterIssuer", "name": fmt.Sprint("issuer-", i%3)},
			"privateKey": map[string]any{"algorithm": "ECDSA", "size": int64(256)}, "usages": []any{"digital signature", "key encipherment"},
		},
		"status": map[string]any{
			"notBefore": at(0), "renewalTime": at(60), "notAfter": at(90), "revision": int64(1 + i%7), "fingerprint": digest,
			"conditions": []any{map[string]any{"type": "Ready", "status": "True", "reason": "Ready", "observedGeneration": int64(1),
				"message": "The certificate is valid until " + at(90), "lastTransitionTime": at(0)}},
		},
	}}
}

func (s *seeder) customResources(ctx context.Context) error {
	if _, err := s.cluster.InstallCRD(ctx, certificateCRD); err != nil {
		return err
	}
	// The first is written through the API, and its managedFields serve for the others.
	first := certificate(0)
	client := s.cluster.Dynamic.Resource(certificates).Namespace(first.GetNamespace())
	model, err := client.Create(ctx, first, metav1.CreateOptions{FieldManager: "ingress-shim"})
	if err != nil {
		return err
	}
	model.Object["status"] = first.Object["status"]
	if model, err = client.UpdateStatus(ctx, model, metav1.UpdateOptions{FieldManager: "issuer"}); err != nil {
		return err
	}

	var puts []clientv3.Op
	for i := 1; i < pods; i++ {
		obj := certificate(i)
		obj.SetManagedFields(model.GetManagedFields())
		data, err := obj.MarshalJSON()
		if err != nil {
			return err
		}
		puts = append(puts, clientv3.OpPut(fmt.Sprintf("/registry/%s/certificates/%s/%s", certificates.Group, obj.GetNamespace(), obj.GetName()), string(data)))
	}
	if _, err := s.commit(ctx, certificates, puts); err != nil {
		return err
	}

	got, err := syncEach(ctx, s.cluster.Kubeconfig, pods, 1, packedDynamic, stockDynamic, strippedDynamic)
	if err != nil {
		return err
	}
	const work = "10,000 unstructured custom resources, Packed"
	report.Print(got.heap(work, packedDynamic, stockDynamic, 10), got.heap(work, packedDynamic, strippedDynamic, 0))
	return nil
}
