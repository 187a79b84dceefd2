package intern

import "reflect"

// copiesShallowly reports whether the DeepCopyInto method of a struct leaves the copy's field pointing at the
// original's memory. Such a field must not be shared, or changing a copy would change other objects.
//
// The hand-written method of a CRD's JSONSchemaProps skips five fields, and so does generated code that is
// older than its type. The method is therefore tried on a sample, once for each field.
func copiesShallowly(holder reflect.Type, field reflect.StructField) (shallow bool) {
	original, copied := reflect.New(holder), reflect.New(holder)
	method := original.MethodByName("DeepCopyInto")
	if !method.IsValid() || method.Type().NumIn() != 1 || method.Type().In(0) != copied.Type() {
		return false // the struct has no method of its own, so its holder's method decides
	}
	sample := original.Elem().FieldByIndex(field.Index)
	if !allocate(sample) {
		return false
	}
	defer func() {
		if recover() != nil {
			shallow = true // the method cannot take the sample, so nothing is known
		}
	}()
	method.Call([]reflect.Value{copied})
	return aliases(sample, copied.Elem().FieldByIndex(field.Index))
}

// allocate gives memory to each pointer, slice and map that v holds by value, and reports whether there is one.
func allocate(v reflect.Value) (found bool) {
	switch t := v.Type(); {
	case !v.CanSet():
		return false
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			found = allocate(v.Field(i)) || found
		}
		return found
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
	case t.Kind() == reflect.Pointer && t.Elem().Size() > 0: // all values of size 0 may have one address
		v.Set(reflect.New(t.Elem()))
	case t.Kind() == reflect.Slice && t.Elem().Size() > 0:
		v.Set(reflect.MakeSlice(t, 1, 1))
	default:
		return false
	}
	return true
}

// aliases reports whether a and b hold, by value, a pointer, slice or map with the same address.
func aliases(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Struct:
		for i := range a.NumField() {
			if aliases(a.Field(i), b.Field(i)) {
				return true
			}
		}
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return !a.IsNil() && a.Pointer() == b.Pointer()
	}
	return false
}
