package mcptools

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api/commands"
	"sallyport/internal/quota"
)

// Serve serves one session, as JSON lines, until in ends or ctx does. It returns once the
// sandbox has been closed. name is as in NewSession. out must keep concurrent writes apart, as a file does.
func Serve(ctx context.Context, name string, open Open, in io.ReadCloser, out io.WriteCloser) error {
	only := NewSession(ctx, name, open)
	defer only.End()
	defer in.Close()
	calls := new(Calls)
	s := NewServer(calls, only, "")
	admitted, toSDK := io.Pipe()
	go func() { toSDK.CloseWithError(calls.admitLines(ctx, in, toSDK, out)) }()
	return s.Run(ctx, &sdk.IOTransport{Reader: admitted, Writer: out, MaxLineLength: 2 * maxEnvelope})
}

// admitLines passes each message of in through Admit.
func (c *Calls) admitLines(ctx context.Context, in io.Reader, toSDK, out io.Writer) error {
	// Calls are not counted: the host runs as the user, and must always be able to cancel one.
	host, lines := quota.New(math.MaxInt64), bufio.NewReader(in)
	for {
		request, end, err := host.Begin(ctx)
		if err == nil {
			err = c.admitLine(request, lines, toSDK, out)
			end()
		}
		if err != nil {
			return err
		}
	}
}

func (c *Calls) admitLine(ctx context.Context, lines *bufio.Reader, toSDK, out io.Writer) error {
	// The SDK does not say when it drops a call, so one that has not started in this time is forgotten.
	const startsWithin = 10 * time.Second
	message, err := quota.Body.ReadLine(ctx, lines, quota.Source{Limit: commands.MaxRequest, Interrupt: func() {}})
	if errors.Is(err, quota.ErrTooLong) {
		return fmt.Errorf("an MCP message may have %d MiB", commands.MaxRequest>>20)
	} else if errors.Is(err, quota.ErrNotUTF8) {
		_, err = out.Write(refuse(message, err))
		return err
	} else if err != nil {
		return err
	}
	admitted, forget, refusal := c.Admit(ctx, message)
	if refusal != nil {
		_, err = out.Write(refusal)
		return err
	}
	_, err = toSDK.Write(append(admitted, '\n'))
	time.AfterFunc(startsWithin, forget)
	return err
}
