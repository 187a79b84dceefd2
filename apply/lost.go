package apply

// A LostError means that Options.Recreate deleted the object, or may have, and
// could neither create the new one nor put the old one back. It is then the
// only record of the old object's Initial values, and a plain retry would create
// the object with new ones. Apply its Replacement instead.
//
// No way of printing or logging a LostError shows the objects that it holds.
type LostError struct {
	err error
	// These are functions so that a formatter cannot reach the values by reflection.
	previous, replacement func() Object
}

func (e *LostError) Error() string { return e.err.Error() }

// Unwrap returns the cause.
func (e *LostError) Unwrap() error { return e.err }

// Previous returns a copy of the old object as it was last read. It has the type of the desired one.
func (e *LostError) Previous() Object { return e.previous() }

// Replacement returns the object that was to be created: a copy of the desired
// one, of the same type, with the old object's values in the Initial fields.
func (e *LostError) Replacement() Object { return e.replacement() }

func (r *request[T]) lostError(err error) *LostError {
	// The content came from objects of this type, so it converts.
	replacement, _ := fromContent(r.desired, r.replacementFor(r.deleted))
	copyOf := func(obj T) func() Object { return func() Object { return obj.DeepCopyObject().(Object) } }
	return &LostError{err: err, previous: copyOf(r.deleted.object), replacement: copyOf(replacement)}
}
