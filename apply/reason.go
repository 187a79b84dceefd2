package apply

// A Reason says in one word why an entry in a report of package children or bundle has its action.
// Test it in programs, and show people the entry's Message. Later releases may add reasons.
type Reason string

// The reasons.
const (
	ReasonKept           Reason = "Kept"           // the pass gave the child to Set.Keep
	ReasonKeepAnnotation Reason = "KeepAnnotation" // an annotation asks that it stays
	ReasonHoldsData      Reason = "HoldsData"      // it, or something that would go with it, holds data
	ReasonNeeded         Reason = "Needed"         // something that stays needs it, or would go with it
	ReasonTerminating    Reason = "Terminating"    // it is being deleted already
	ReasonOrphaned       Reason = "Orphaned"       // its owner was deleted without its dependents
	ReasonNotOwned       Reason = "NotOwned"       // it is, or may be, another writer's
	ReasonNotServed      Reason = "NotServed"      // the server does not serve its kind
	ReasonNotDue         Reason = "NotDue"         // it is a hook for another event, or a Job or hook that has run
	ReasonNotReached     Reason = "NotReached"     // the run failed before its turn
	ReasonDeletePolicy   Reason = "DeletePolicy"   // it is a hook whose policy asks for its deletion
	ReasonNotValidated   Reason = "NotValidated"   // a dry run could not send it without an earlier write, such as that of its Namespace
)
