package api

import "sallyport/internal/text"

// Bounded is record.Bounded, which its callers are to use instead.
func (r Record) Bounded() Record {
	for _, word := range []*string{&r.Reason, &r.Protocol, &r.Address, &r.Method, &r.Error} {
		*word = text.Clip(*word, 64)
	}
	r.Host, r.Rule, r.Path = text.Clip(r.Host, 256), text.Clip(r.Rule, 272), text.Clip(r.Path, 256)
	r.Detail = text.Clip(r.Detail, 1024)
	return r
}
