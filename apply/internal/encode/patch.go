package encode

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/oarlock-go/oarlock/apply/internal/fieldset"
)

// maxOperations is the most that one map or list gets before it is replaced whole.
// It keeps a patch below the server's limit of 10,000.
const maxOperations = 2000

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	From  string `json:"from,omitempty"`
	Value any    `json:"value"`
}

// JSONPatch returns the operations that turn before into after.
//
// before may have come through a Go type, which omits the fields that it does not
// know and shows zero values that the server lacks. So the patch touches no more than
// it must. all is the union of every manager's set, which shows how lists are keyed.
// others is what the other managers own, which shows the fields that before omits.
//
// Where before has no map at a path, or one of zero values, the server may have one that holds only unknown
// fields. has says whether it does. If has is nil, before shows exactly the maps that the server has.
func JSONPatch(before, after map[string]any, all, others fieldset.Set, has func(path string) bool) []Operation {
	return patcher{all: all, others: others, has: has}.fields(before, after)
}

// patcher makes the operations for the value at one path.
type patcher struct {
	path        string
	was         string // its path before the patch has moved any item
	all, others fieldset.Set
	has         func(path string) bool
}

func (p patcher) at(step string) string { return below(p.path, step) }

func below(path, step string) string {
	return path + "/" + strings.ReplaceAll(strings.ReplaceAll(step, "~", "~0"), "/", "~1")
}

// value changes a field or an item. op is the operation that writes it whole.
func (p patcher) value(op string, before, after any) (ops []Operation) {
	oldFields, wasMap := before.(map[string]any)
	fields, isMap := after.(map[string]any)
	oldItems, _ := before.([]any)
	items, isList := after.([]any)
	whole := []Operation{{Op: op, Path: p.path, Value: after}}
	switch {
	case before != nil && reflect.DeepEqual(before, after):
		return nil
	case isMap && (wasMap || before == nil) && p.serverHasMap(before):
		ops = p.fields(oldFields, fields)
	case isList && len(oldItems) > 0:
		ops = p.items(oldItems, items)
	default:
		return whole
	}
	if len(ops) > maxOperations && p.path != "/metadata" && !p.others.Exceeds(before) {
		return whole
	}
	return ops
}

func (p patcher) serverHasMap(before any) bool {
	if p.has == nil || !allZero(before) {
		return before != nil
	}
	return p.others.Exceeds(before) || p.has(p.was)
}

func (p patcher) fields(before, after map[string]any) (ops []Operation) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, ok := after[name]; ok {
			continue
		}
		if allZero(before[name]) {
			// The server may lack this field, and removing it would then fail.
			ops = append(ops, Operation{Op: "add", Path: p.at(name), Value: ""})
		}
		ops = append(ops, Operation{Op: "remove", Path: p.at(name)})
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if old, ok := before[name]; !ok || old != nil || after[name] != nil {
			ops = append(ops, patcher{p.at(name), below(p.was, name), p.all.Field(name), p.others.Field(name), p.has}.value("add", old, after[name])...)
		}
	}
	return ops
}

// items removes the items that go. It then brings the others to their places in turn, and inserts the new ones.
func (p patcher) items(before, after []any) (ops []Operation) {
	pairs, all, others := p.all.Pair(before, after), p.all.Items(before), p.others.Items(before)
	waiting := slices.DeleteFunc(slices.Sorted(slices.Values(pairs)), func(j int) bool { return j < 0 })
	for j := range slices.Backward(before) {
		if _, stays := slices.BinarySearch(waiting, j); !stays {
			ops = append(ops, Operation{Op: "remove", Path: p.at(strconv.Itoa(j))})
		}
	}
	for i, j := range pairs {
		at := p.at(strconv.Itoa(i))
		if j < 0 {
			ops = append(ops, Operation{Op: "add", Path: at, Value: after[i]})
			continue
		}
		if n, _ := slices.BinarySearch(waiting, j); n > 0 {
			ops = append(ops, Operation{Op: "move", Path: at, From: p.at(strconv.Itoa(i + n))})
			copy(waiting[1:], waiting[:n])
		}
		if waiting = waiting[1:]; after[i] != nil {
			ops = append(ops, patcher{at, below(p.was, strconv.Itoa(j)), all[j], others[j], p.has}.value("replace", before[j], after[i])...)
		}
	}
	return ops
}

// allZero reports whether a Go type could show value for a field that the server lacks.
func allZero(value any) bool {
	if fields, ok := value.(map[string]any); ok {
		return !slices.ContainsFunc(slices.Collect(maps.Values(fields)), func(field any) bool { return !allZero(field) })
	}
	// The last two are a Quantity and a Duration.
	return value == nil || value == false || value == int64(0) || value == "" || value == "0" || value == "0s"
}

// Patch returns body as JSON that means the same when it is read as YAML, as
// the server reads an apply. YAML refuses or folds a few characters that JSON
// leaves bare, so those are escaped.
func Patch(body any) ([]byte, error) {
	// Escaping <, > and & would make a document of markup several times larger.
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	data := bytes.TrimSpace(buffer.Bytes())
	if err != nil || !bytes.ContainsFunc(data, unsafeInYAML) {
		return data, err
	}
	var escaped bytes.Buffer
	for _, r := range string(data) {
		if unsafeInYAML(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes(), nil
}

func unsafeInYAML(r rune) bool {
	return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff
}
