package engine

import (
	"reflect"
	"time"
)

const transitionTime = "lastTransitionTime"

// setTransitionTimes changes every list named "conditions" in desired, at any depth.
// A condition whose status is as in live gets the live time. Any other keeps the
// time that the caller chose, or gets now. It reports whether it used now.
func setTransitionTimes(desired, live any, now time.Time) (usedNow bool) {
	switch desired := desired.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		for name, value := range desired {
			if conditions, ok := value.([]any); ok && name == "conditions" {
				liveConditions, _ := liveFields[name].([]any)
				for _, condition := range conditions {
					usedNow = setTransitionTime(condition, liveConditions, now) || usedNow
				}
			} else {
				usedNow = setTransitionTimes(value, liveFields[name], now) || usedNow
			}
		}
	case []any:
		// Items such as a Gateway's listeners have conditions of their own.
		liveItems, _ := live.([]any)
		for i, item := range desired {
			fields, ok := item.(map[string]any)
			if !ok {
				continue
			}
			var liveItem any
			if fields["name"] != nil {
				liveItem = itemWith(liveItems, "name", fields["name"])
			} else if i < len(liveItems) {
				liveItem = liveItems[i]
			}
			usedNow = setTransitionTimes(item, liveItem, now) || usedNow
		}
	}
	return usedNow
}

func setTransitionTime(item any, live []any, now time.Time) (usedNow bool) {
	condition, _ := item.(map[string]any)
	if condition["type"] == nil || condition["status"] == nil {
		return false
	}
	old := itemWith(live, "type", condition["type"])
	switch given := condition[transitionTime]; {
	case old[transitionTime] != nil && reflect.DeepEqual(old["status"], condition["status"]):
		condition[transitionTime] = old[transitionTime]
	case given == nil || given == "" || reflect.DeepEqual(given, old[transitionTime]):
		condition[transitionTime] = now.UTC().Format(time.RFC3339)
		return true
	}
	return false
}

// itemWith returns the first item of list in which the field has that value, or nil.
func itemWith(list []any, field string, value any) map[string]any {
	for _, item := range list {
		if fields, _ := item.(map[string]any); reflect.DeepEqual(fields[field], value) {
			return fields
		}
	}
	return nil
}
