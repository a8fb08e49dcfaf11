package sandbox

import "context"

// Context returns the context that Close cancels, of which each sandbox's is a child.
func (f *Fleet) Context() context.Context { return f.ctx }
