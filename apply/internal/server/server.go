// Package server sends the requests of one call of package apply, and repeats those that must be repeated.
// It decides nothing about their content. No error that it returns holds a Secret's value.
package server

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/redact"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/kind"
	"github.com/oarlock-go/oarlock/internal/object"
	"github.com/oarlock-go/oarlock/internal/retry"
)

// staleVersion makes an apply create-only: the server ignores a resourceVersion
// when the object is absent, and no existing object has this one.
const staleVersion = "1"

// Server sends the requests for one object.
type Server struct {
	Client Client
	Like   object.Object // the desired object, for its name and Go type
	GVK    schema.GroupVersionKind
	Force  bool // an apply takes over other managers' fields
	DryRun bool // every write is a dry run

	Wrote   bool // a patch or an apply was sent, whatever came of it
	secrets []map[string]any
}

// Redact hides the values of content in all later errors, if the object is a Secret.
// That is done at the source, so that the words which callers add stay whole.
func (s *Server) Redact(content map[string]any) {
	if s.GVK.GroupKind() == (schema.GroupKind{Kind: "Secret"}) {
		s.secrets = append(s.secrets, content)
	}
}

// WithoutValuesOf returns err without live's values, if live is a Secret. A webhook sees them in any request about it, also in a delete.
func WithoutValuesOf(live object.Object, err error) error {
	if gvk, _ := kind.Of(live, nil); err == nil || gvk.GroupKind() != (schema.GroupKind{Kind: "Secret"}) {
		return err
	}
	content, _ := encode.Live(live)
	return redact.Error(err, content)
}

// Get reads the object.
func (s *Server) Get(ctx context.Context) (object.Object, error) {
	return s.Client.Get(ctx, s.Like.GetName(), metav1.GetOptions{})
}

// Create goes through an apply, since a later apply never removes a field that a POST wrote.
func (s *Server) Create(ctx context.Context, body map[string]any, manager string, onlyIfAbsent bool) (object.Object, error) {
	version := ""
	if onlyIfAbsent {
		version = staleVersion
	}
	created, err := s.Apply(ctx, WithPreconditions(body, "", version), manager)
	if s.IsObjectNotFound(err) {
		return s.Post(ctx, body, manager, false) // NewSimpleClientset cannot create through an apply
	}
	return created, err
}

// Apply sends a server-side apply.
func (s *Server) Apply(ctx context.Context, body map[string]any, manager string) (object.Object, error) {
	obj, err := s.Patch(ctx, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager})
	if err == nil && obj.GetDeletionTimestamp() != nil {
		err = refusal.ErrTerminating // the deletion began between the read and the write
	}
	return obj, err
}

// PatchMetadata merges fields into the metadata, provided that the object is still live. A list is replaced whole.
func (s *Server) PatchMetadata(ctx context.Context, live object.Object, fields map[string]any, manager string) (object.Object, error) {
	patch := WithPreconditions(map[string]any{"metadata": fields}, "", live.GetResourceVersion())
	obj, err := s.Patch(ctx, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
	return obj, WithoutValuesOf(live, err)
}

// Patch sends body as JSON.
func (s *Server) Patch(ctx context.Context, pt types.PatchType, body any, opts metav1.PatchOptions, subresources ...string) (object.Object, error) {
	data, err := encode.Patch(body)
	if err != nil {
		return nil, err
	}
	s.Wrote = true
	opts.FieldValidation = metav1.FieldValidationStrict
	if pt == types.ApplyPatchType {
		opts.Force = new(s.Force)
	}
	if s.DryRun {
		opts.DryRun = DryRun(true)
	}
	obj, err := s.Client.Patch(ctx, s.Like.GetName(), pt, data, opts, subresources...)
	return obj, redact.Error(err, s.secrets...)
}

// Post sends a plain create, under the name that body has.
func (s *Server) Post(ctx context.Context, body map[string]any, manager string, dryRun bool) (object.Object, error) {
	obj, err := encode.Into(s.Like, runtime.DeepCopyJSON(body))
	if err != nil {
		return nil, err
	}
	opts := metav1.CreateOptions{FieldManager: manager, DryRun: DryRun(dryRun || s.DryRun), FieldValidation: metav1.FieldValidationStrict}
	if _, untyped := obj.(runtime.Unstructured); !untyped && !object.IsBuiltInGroup(s.GVK.Group) {
		// A Go type also sends its unset structs, which an older CRD lacks. An apply has checked the fields that are set.
		opts.FieldValidation = metav1.FieldValidationIgnore
	}
	obj, err = s.Client.Create(ctx, obj, opts)
	return obj, redact.Error(err, s.secrets...)
}

// Delete sends a delete. Package deletion makes its options.
func (s *Server) Delete(ctx context.Context, opts metav1.DeleteOptions) error {
	if s.DryRun {
		opts.DryRun = DryRun(true)
	}
	return redact.Error(s.Client.Delete(ctx, s.Like.GetName(), opts), s.secrets...)
}

// IsObjectNotFound tells a missing object from a missing namespace or resource.
func (s *Server) IsObjectNotFound(err error) bool {
	status, _ := retry.Status(err)
	return absence.Proven(err, s.Like.GetName()) && (status.Details.Kind != "namespaces" || s.GVK.Kind == "Namespace")
}

// DryRun returns the value of a request's dryRun option.
func DryRun(dryRun bool) []string {
	if dryRun {
		return []string{metav1.DryRunAll}
	}
	return nil
}

// WithPreconditions returns body with the UID and version that are not empty.
func WithPreconditions(body map[string]any, uid types.UID, version string) map[string]any {
	metadata := map[string]any{}
	maps.Copy(metadata, fieldset.AsMap(body["metadata"]))
	if uid != "" {
		metadata["uid"] = string(uid)
	}
	if version != "" {
		metadata["resourceVersion"] = version
	}
	body = maps.Clone(body)
	body["metadata"] = metadata
	return body
}

// ValidateAlone asks whether the server would create body once live is gone. It finds
// the name taken only after validation and admission, so AlreadyExists means valid.
func (s *Server) ValidateAlone(ctx context.Context, body, live map[string]any, manager string) error {
	if _, err := s.Post(ctx, withoutHeldPorts(body, live), manager, true); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// PreviewCreate returns the content that a first install of body would store. If
// there is a live object, the dry run needs another name, which is mapped back
// wherever the server copied it. The content is nil if the server is a fake.
func (s *Server) PreviewCreate(ctx context.Context, body, live map[string]any, manager string) (map[string]any, error) {
	fresh := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(withoutHeldPorts(body, live))}
	name, alias := fresh.GetName(), fresh.GetName()
	if live != nil {
		const maxPrefix = 46 // with the suffix, the 52 characters that a CronJob's name may have
		alias = strings.TrimRight(strings.ToValidUTF8(name[:min(len(name), maxPrefix)], ""), "-.") + "-" + rand.String(5)
	}
	fresh.SetName(alias)
	obj, err := s.Post(ctx, fresh.Object, manager, true)
	if err != nil || !fakes.RunsControllers(obj) {
		return nil, err
	}
	content, err := encode.Live(obj)
	replaceInStrings(content, alias, name)
	return content, err
}

// replaceInStrings changes the maps and lists in value, and returns the result.
func replaceInStrings(value any, from, to string) any {
	switch value := value.(type) {
	case string:
		return strings.ReplaceAll(value, from, to)
	case map[string]any:
		for name, child := range value {
			value[name] = replaceInStrings(child, from, to)
		}
	case []any:
		for i, child := range value {
			value[i] = replaceInStrings(child, from, to)
		}
	}
	return value
}

// withoutHeldPorts drops the node ports that deleting the old Service will free,
// since a dry run would find them taken. It returns any other kind as it is.
func withoutHeldPorts(service, old map[string]any) map[string]any {
	if service["apiVersion"] != "v1" || service["kind"] != "Service" {
		return service
	}
	service = runtime.DeepCopyJSON(service)
	var held []any
	eachNodePort(old, func(holder map[string]any, field string) { held = append(held, holder[field]) })
	eachNodePort(service, func(holder map[string]any, field string) {
		if slices.Contains(held, holder[field]) {
			delete(holder, field)
		}
	})
	return service
}

func eachNodePort(service map[string]any, visit func(holder map[string]any, field string)) {
	spec := fieldset.AsMap(service["spec"])
	visit(spec, "healthCheckNodePort")
	for _, port := range fieldset.AsList(spec["ports"]) {
		visit(fieldset.AsMap(port), "nodePort")
	}
}
