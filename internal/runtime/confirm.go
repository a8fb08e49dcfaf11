package runtime

import "context"

// EndConfirmer is a Runtime whose Stop and Remove may only leave an order with a machine that is out of reach.
type EndConfirmer interface {
	// ConfirmEnd returns nil once the programs that have been ordered to end are known to have ended.
	// It gives up by itself.
	ConfirmEnd(ctx context.Context, instance string) error
}

// ConfirmEnd is r's ConfirmEnd, if it has one.
func ConfirmEnd(ctx context.Context, r Runtime, instance string) error {
	if confirmer, ok := r.(EndConfirmer); ok {
		return confirmer.ConfirmEnd(ctx, instance)
	}
	return nil
}
