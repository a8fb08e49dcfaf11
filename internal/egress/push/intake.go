package push

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"net/http"

	"sallyport/internal/egress/gate"
	"sallyport/internal/spool"
)

const (
	maxSize = 2 << 30
	// maxReaders bounds the pushes that are being read or held, and so their memory. The next one waits.
	maxReaders = 4
)

var errTooLarge = fmt.Errorf("the push is larger than %d GiB", maxSize>>30)

// intake is a push on its way in. What is read through it is hashed and kept.
type intake struct {
	*head
	release func() // makes room for the next push

	raw, decoded io.Reader
	spool        *spool.Spool
	sum          hash.Hash
	size         int64
	err          error // of the spool or the limit, which a parser would report as its own
}

// begin reads a push up to its pack.
func (g *Guard) begin(r Request) (_ *intake, err error) {
	ctx := r.Flow.Context()
	select {
	case g.readers <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	in := &intake{release: func() { <-g.readers }, raw: r.Out.Body, spool: spool.New(ctx, g.spool), sum: sha256.New()}
	if in.decoded, err = r.open("application/x-git-receive-pack-request", in.raw); err == nil {
		in.head, err = readHead(in)
	}
	if err != nil {
		in.release()
		return nil, in.blame(err)
	}
	return in, nil
}

func (in *intake) Read(p []byte) (int, error) {
	n, err := in.decoded.Read(p)
	in.sum.Write(p[:n])
	if in.size += int64(n); in.size > maxSize {
		in.err = errTooLarge
	} else if in.err == nil {
		_, in.err = in.spool.Write(p[:n])
	}
	if in.err != nil {
		return 0, in.err
	}
	return n, err
}

func (in *intake) blame(err error) error {
	if in.err != nil {
		return in.err
	}
	return err
}

// reject lets git finish sending, without which it reads no reply.
func (in *intake) reject(refusal *gate.Refusal) *http.Response {
	_, _ = io.CopyN(io.Discard, in.raw, 2*maxSize)
	return rejection(in.head, refusal)
}
