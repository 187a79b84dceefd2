package status

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/internal/object"
)

const statusField = "status" // also the subresource's name

// Plan is what a status apply would send to one state of the live object.
type Plan struct {
	Desired, Live map[string]any
	// Applied is what the manager's last status apply owns, below "status".
	Applied fieldset.Set

	// sharedConditions is set if the conditions are one value to the server, and another writer
	// has some there. Desired then includes theirs, and the list is patched, not applied.
	sharedConditions bool
	// unownedConditions is set if there are conditions of other types, and no manager's entry shows whether they are keyed.
	unownedConditions bool
}

// toApply returns the part of Desired that an apply sends.
func (p Plan) toApply() map[string]any {
	if !p.sharedConditions {
		return p.Desired
	}
	rest := maps.Clone(p.Desired)
	delete(rest, conditionsField)
	return rest
}

func (p Plan) patchesConditions() bool {
	return p.sharedConditions && !reflect.DeepEqual(p.Desired[conditionsField], p.Live[conditionsField])
}

// Satisfied reports whether the apply would leave the status as it is. It says no when in doubt.
func (p Plan) Satisfied() bool {
	switch {
	case reflect.DeepEqual(p.Desired, p.Live):
		return true
	case p.Applied == nil || p.patchesConditions():
		return false
	case len(p.toApply()) == 0:
		return len(p.Applied) == 0 || len(p.Applied) == 1 && p.Applied["."] != nil
	}
	return fieldset.Set{"f:status": p.Applied}.Satisfied(withStatus(p.toApply()), withStatus(p.Live))
}

func withStatus(status map[string]any) map[string]any { return map[string]any{statusField: status} }

// Plan compares the desired status with live's.
func (r *Request) Plan(live object.Object) (Plan, error) { return r.plan(live, "") }

func (r *Request) plan(live object.Object, undeclared string) (plan Plan, err error) {
	if plan.Live, err = encode.Status(live); err != nil {
		return plan, err
	}
	if plan.Desired, err = encode.Status(r.Server.Like); err != nil {
		return plan, err
	}
	writer, times := r.manager(live), transitions{now: time.Now().UTC().Format(time.RFC3339), undeclared: undeclared}
	plan.Applied = fieldset.Of(live.GetManagedFields(), writer.applied).Field(statusField)
	others := fieldset.Of(live.GetManagedFields(), writer.foreign).Field(statusField)
	all := plan.Applied.Union(others)
	if times.setInFields(statusField, plan.Desired, plan.Live, all, false); times.usedNow {
		// A custom condition type may have no such field. Decoding into the type drops it again.
		typed, err := encode.Into(r.Server.Like, withStatus(plan.Desired))
		if err != nil {
			return plan, err
		}
		if plan.Desired, err = encode.Status(typed); err != nil {
			return plan, err
		}
	}
	wanted, isSet := plan.Desired[conditionsField].([]any)
	switch merged := withOtherTypes(wanted, fieldset.AsList(plan.Live[conditionsField])); {
	case !isSet || merged == nil || !r.Server.Force:
	case r.unkeyed || others.Field(conditionsField) != nil && len(all.Field(conditionsField)) == 0:
		plan.Desired[conditionsField], plan.sharedConditions = merged, true
	default:
		plan.unownedConditions = ownership.Of(live.GetManagedFields(), r.Manager).All().Field(statusField, conditionsField) == nil
	}
	return plan, nil
}

const (
	conditionsField = "conditions"
	transitionTime  = "lastTransitionTime"
)

// transitions sets the times in every list named "conditions" of a status, at any depth.
// A condition whose status is as in live gets the live time. Any other keeps the
// time that the caller chose, or gets now.
type transitions struct {
	now string
	// undeclared is what [refusal.UndeclaredFields] gave for an earlier try. It names the conditions that have no time.
	undeclared string
	usedNow    bool
}

// setInFields changes desired. all is the union of every manager's set at path.
// guessed is set below a list item that was matched with live's only by its position.
func (t *transitions) setInFields(path string, desired, live map[string]any, all fieldset.Set, guessed bool) {
	for name, value := range desired {
		switch value := value.(type) {
		case map[string]any:
			t.setInFields(path+"."+name, value, fieldset.AsMap(live[name]), all.Field(name), guessed)
		case []any:
			liveItems := fieldset.AsList(live[name])
			if name == conditionsField {
				t.setInConditions(path+"."+name, value, liveItems, guessed)
			} else if slices.ContainsFunc(value, func(item any) bool { return fieldset.AsMap(item) != nil }) {
				t.setInItems(path+"."+name, value, liveItems, all.Field(name), guessed)
			}
		}
	}
}

// setInItems is for items that have conditions of their own, such as a route's parents.
func (t *transitions) setInItems(path string, desired, live []any, all fieldset.Set, guessed bool) {
	pairs, owned := all.Pair(withoutConditions(live), withoutConditions(desired)), all.Items(live)
	paired := sets.New(pairs...)
	for i, j := range pairs {
		switch item := fieldset.AsMap(desired[i]); {
		case j >= 0:
			t.setInFields(path, item, fieldset.AsMap(live[j]), owned[j], guessed)
		case i < len(live) && owned[i] == nil && item["name"] == nil && !paired.Has(i):
			// With no key and no name, this may be the same item with a changed or defaulted field.
			t.setInFields(path, item, fieldset.AsMap(live[i]), nil, true)
		default:
			t.setInFields(path, item, nil, nil, guessed)
		}
	}
}

func (t *transitions) setInConditions(path string, desired, live []any, guessed bool) {
	stored, hasTime := indexByType(live), !strings.Contains(t.undeclared, path+"."+transitionTime)
	for _, item := range desired {
		condition, old := fieldset.AsMap(item), map[string]any(nil)
		if condition["type"] == nil || condition["status"] == nil {
			continue
		}
		if j, ok := stored[conditionType(item)]; ok {
			old = fieldset.AsMap(live[j])
		}
		given, sameStatus := condition[transitionTime], reflect.DeepEqual(old["status"], condition["status"])
		chosen := given != nil && given != "" && !reflect.DeepEqual(given, old[transitionTime])
		switch {
		case sameStatus && old[transitionTime] != nil && (!guessed || !chosen):
			condition[transitionTime] = old[transitionTime]
		case chosen:
		case sameStatus || !hasTime:
			delete(condition, transitionTime)
		default:
			condition[transitionTime], t.usedNow = t.now, true
		}
	}
}

// withOtherTypes returns live's conditions with the desired ones in place of those of
// the same type, or nil if live has no condition of another type.
func withOtherTypes(desired, live []any) []any {
	merged, stored := slices.Clone(live), indexByType(live)
	for _, item := range desired {
		if j, ok := stored[conditionType(item)]; ok {
			merged[j] = item
		} else {
			merged = append(merged, item)
		}
	}
	if len(indexByType(merged)) == len(indexByType(desired)) {
		return nil
	}
	return merged
}

// indexByType returns the position of the first condition of each type.
func indexByType(conditions []any) map[string]int {
	index := make(map[string]int, len(conditions))
	for i, item := range slices.Backward(conditions) {
		index[conditionType(item)] = i
	}
	return index
}

func conditionType(item any) string {
	name, _ := fieldset.AsMap(item)["type"].(string)
	return name
}

func withoutConditions(items []any) []any {
	bare := make([]any, len(items))
	for i, item := range items {
		fields := maps.Clone(fieldset.AsMap(item))
		delete(fields, conditionsField)
		bare[i] = fields
	}
	return bare
}
