// Package plan decides whether an object needs a write, and which. It makes no request.
//
// [Desired] is what the caller wants, and [Live] what the server has. [Desired.SatisfiedBy] says that there is
// nothing to do. Otherwise a [Plan] says what to send, and after a refusal what to try next.
package plan

import (
	"cmp"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/refusal"
	"github.com/oarlock-go/oarlock/internal/fakes"
	"github.com/oarlock-go/oarlock/internal/object"
)

// Method is the request that changes an object's content.
type Method int

const (
	// Apply is a server-side apply.
	Apply Method = iota
	// Patch stands in for an apply that cannot give the right result. The merge is done locally and written
	// with one JSON patch, so that the object passes through no other content.
	Patch
	// Predict is a Patch that stands in for an Apply in a dry run, because the server has not seen managedFields as they would be.
	Predict
)

// Plan is one update of a live object.
type Plan struct {
	Live    *Live
	Body    map[string]any      // what an apply sends
	Stale   []fieldset.Location // defaults that the server must derive anew
	Dropped []fieldset.Location // parts of Merged that a repair removes

	// These are set by Merge.
	Merged map[string]any // the live content with Body applied, and without Stale
	Guide  fieldset.Set   // shows how its lists are keyed

	// Unseen says that Live's managedFields were edited only locally, in a dry run.
	Unseen bool
	// Tracked says that the server has been asked to list the fields of an object without managedFields.
	Tracked bool

	desired          Desired
	patch, repairing bool
}

// Plan returns the update of live, or an error if the server would accept it and not carry it out.
func (d Desired) Plan(live *Live) (*Plan, error) {
	body := d.bodyFor(live)
	if err := cmp.Or(d.checkAutomanaged(live), refusal.RecognizeImmutable(d.checkHeadless(body, live))); err != nil {
		return nil, err
	}
	return &Plan{Live: live, Body: body, Stale: d.staleDefaults(body, live), desired: d}, nil
}

// Method is Apply unless the server's merge is known to go wrong, or has been refused.
func (p *Plan) Method() Method {
	switch {
	case p.patch || len(p.Stale) > 0 || p.Live.Applied.Empties(p.Body, p.Live.Others()):
		return Patch
	case p.Unseen:
		return Predict
	}
	return Apply
}

// Merge predicts the apply. described shows how the values merge that no manager owns, and may be nil.
func (p *Plan) Merge(described fieldset.Set) {
	others := p.Live.Others().Union(described)
	p.Merged = fieldset.Without(fieldset.Merge(p.Live.Content, p.Body, p.Live.Applied, others), p.Stale)
	p.Guide = p.Live.Applied.Union(others)
}

// Remedy is what to do about a write that has failed. Each removes its own cause, so an update ends.
type Remedy int

const (
	// GiveUp returns the error.
	GiveUp Remedy = iota
	// TrackFields has the server list the object's fields, without which a local merge would take every list for atomic.
	TrackFields
	// UsePatch is for a body that the server cannot read as an apply.
	UsePatch
	// OmitEmptyStructs leaves out what the caller did not ask to send.
	OmitEmptyStructs
	// Repair looks for the parts of the live object that contradict the desired one.
	Repair
)

// Remedy judges the failure of the plan's write.
func (p *Plan) Remedy(err error) Remedy {
	method, repeatsKey := p.Method(), refusal.HasRepeatedKey(err)
	untracked := len(p.Live.Entries) == 0 && !p.Tracked && fakes.FromRealServer(p.Live.Object)
	_, structsRefused := p.desired.WithoutRefusedStructs(err)
	switch {
	case p.repairing || refusal.IsRace(err):
		return GiveUp
	case method == Apply && untracked && (repeatsKey || len(refusal.FieldCauses(err)) > 0):
		return TrackFields
	case method == Apply && repeatsKey:
		return UsePatch
	case structsRefused:
		return OmitEmptyStructs
	case apierrors.IsInvalid(err):
		return Repair
	}
	return GiveUp
}

// UsePatch makes the method Patch.
func (p *Plan) UsePatch() { p.patch = true }

// Repair makes the plan a Patch that leaves out the given parts of Merged.
func (p *Plan) Repair(dropped []fieldset.Location) {
	p.Dropped, p.patch, p.repairing = dropped, true, true
}

// The server accepts a few changes and then ignores or undoes them. They are refused here, so that no call reports them as made.

// checkHeadless refuses to drop "clusterIP: None". The server would keep the value,
// as it keeps an allocated address, and the Service would stay headless.
func (d Desired) checkHeadless(body map[string]any, live *Live) error {
	if !d.Is("Service") || valueAt(live.Content, "spec", "clusterIP") != "None" {
		return nil
	}
	wanted, ours, others := mapAt(body, "spec"), live.Applied.Field("spec"), live.Others().Field("spec")
	ips, _ := wanted["clusterIPs"].([]any)
	if wanted["clusterIP"] != nil && wanted["clusterIP"] != "" || len(ips) > 0 || wanted["type"] == "ExternalName" ||
		ours == nil || others.Field("clusterIP") != nil || others.Field("clusterIPs") != nil || d.isInitial(fieldset.Location{"spec", "clusterIP"}) {
		return nil
	}
	name, _ := valueAt(body, "metadata", "name").(string)
	return apierrors.NewInvalid(d.GVK.GroupKind(), name, field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIP"), "", "field is immutable")})
}

// checkAutomanaged refuses to change the spec of an APIService that the server has
// registered for a group of its own or of a CRD. The server would undo the change.
func (d Desired) checkAutomanaged(live *Live) error {
	const label = "kube-aggregator.kubernetes.io/automanaged"
	if !d.Is("APIService.apiregistration.k8s.io") {
		return nil
	}
	merged := fieldset.Merge(live.Content, d.bodyFor(live), live.Applied, live.Others())
	if value := valueAt(merged, "metadata", "labels", label); value != "true" && value != "onstart" || reflect.DeepEqual(merged["spec"], live.Content["spec"]) {
		return nil
	}
	return fmt.Errorf(`the API server serves this group itself, and resets the spec while the object has the label %s: `+
		`remove the group's CRDs, or set the label to "false" to take the group over`, label)
}

// Live is an object from the server or a cache, decoded for one field manager. It is read-only.
type Live struct {
	Object  object.Object
	Content map[string]any // without status and the metadata that the server sets
	ownership.Fields
}

// NewLive decodes obj.
func NewLive(obj object.Object, m ownership.Manager) (*Live, error) {
	content, err := encode.Live(obj)
	return &Live{obj, content, ownership.Of(obj.GetManagedFields(), m)}, err
}

func valueAt(content map[string]any, names ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(content, names...)
	return value
}

func mapAt(content map[string]any, names ...string) map[string]any {
	return fieldset.AsMap(valueAt(content, names...))
}
