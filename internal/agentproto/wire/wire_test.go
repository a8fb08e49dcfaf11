package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
)

func encode(frames ...frame) []byte {
	var b []byte
	for _, f := range frames {
		b = f.appendTo(b)
	}
	return b
}

// script is a peer that says its piece, ignores ours and hangs up.
type script struct{ io.Reader }

func (script) Write(p []byte) (int, error) { return len(p), nil }
func (script) Close() error                { return nil }

// FuzzFrames checks that what parses encodes back to the same bytes, and that no
// input makes a session hold more than its windows.
func FuzzFrames(f *testing.F) {
	f.Add(encode(frame{kindResume, Stdin, 0, nil}, frame{kindAck, Stdin, 0, nil}, frame{kindStop, Stdin, 0, nil}))
	f.Add(encode(frame{kindData, Stdout, 0, []byte("hi")}, frame{kindEnd, Stdout, 2, nil}))
	f.Add(bytes.Repeat([]byte{0xff}, 20))
	f.Fuzz(func(t *testing.T, input []byte) {
		var again []byte
		for r := newFrameReader(bytes.NewReader(input)); ; {
			got, err := r.next()
			if err != nil {
				break
			}
			if got.offset < 0 || len(got.payload) > maxPayload {
				t.Fatalf("accepted offset %d with %d bytes", got.offset, len(got.payload))
			}
			again = got.appendTo(again)
		}
		if !bytes.HasPrefix(input, again) {
			t.Fatalf("%x parsed as %x", input, again)
		}

		s := NewClientSession()
		defer s.Close()
		if _, err := s.Sender(Stdin).Write([]byte("pending")); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Connect(script{bytes.NewReader(input)}).Run(); err == nil {
			t.Fatal("the connection ended without a cause")
		}
		if held := s.Receiver(Stdout).buf.Len(); held > min(Window, len(input)) {
			t.Fatalf("holding %d bytes", held)
		}
	})
}

func TestSessionRejects(t *testing.T) {
	var flood []frame
	for offset := int64(0); offset <= Window; offset += maxPayload {
		flood = append(flood, frame{kindData, Stdout, offset, make([]byte, maxPayload)})
	}
	resume, x := frame{kindResume, Stdin, 0, nil}, []byte("x")
	for name, frames := range map[string][]frame{
		"more than the window":     flood,
		"an oversized frame":       {{kindData, Stdout, 0, make([]byte, maxPayload+1)}},
		"a gap":                    {{kindData, Stdout, 1, x}},
		"a repeat":                 {{kindData, Stdout, 0, x}, {kindData, Stdout, 0, x}},
		"data after the end":       {{kindEnd, Stdout, 0, nil}, {kindData, Stdout, 0, x}},
		"data the wrong way":       {{kindData, Stdin, 0, x}},
		"an unknown stream":        {{kindData, streamCount, 0, x}},
		"a resume from the void":   {{kindResume, Stdin, 1, nil}},
		"an ack of unsent bytes":   {resume, {kindAck, Stdin, 1, nil}},
		"done before the end":      {resume, {kindDone, Stdin, 0, nil}},
		"a stop before a resume":   {{kindStop, Stdin, 0, nil}},
		"a tunnel's kind of fault": {{kindReset, Stdout, 0, nil}},
	} {
		_, err := NewClientSession().Connect(script{bytes.NewReader(encode(frames...))}).Run()
		if !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: got %v, want a protocol violation", name, err)
		}
	}
}

func join(a, b *Session) {
	left, right := net.Pipe()
	for _, c := range []*Connection{a.Connect(left), b.Connect(right)} {
		go func() { _, _ = c.Run() }()
	}
}

func TestFullWindowBlocksOnlyItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, agent := NewClientSession(), NewAgentSession()
		defer client.Close()
		defer agent.Close()
		join(client, agent)
		written := make(chan int, 1)
		go func() {
			n, _ := client.Sender(Stdin).Write(make([]byte, 2*Window))
			written <- n
		}()
		synctest.Wait()

		if _, err := client.Sender(Control).Write([]byte("!")); err != nil {
			t.Fatal(err)
		}
		if n, err := agent.Receiver(Control).Read(make([]byte, 8)); n != 1 {
			t.Fatalf("control: read %d bytes, %v", n, err)
		}
		agent.Receiver(Stdin).Stop()
		if n := <-written; n != Window {
			t.Errorf("wrote %d bytes that nobody read, want %d", n, Window)
		}
	})
}

func TestStopComesBeforeTheRoomThatItMakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := NewAgentSession()
		defer agent.Close()
		near, far := net.Pipe()
		go func() { _, _ = agent.Connect(near).Run() }()
		if _, err := far.Write(encode(frame{kindData, Stdin, 0, []byte("unread")})); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		agent.Receiver(Stdin).Stop()
		for frames := newFrameReader(far); ; {
			switch f, err := frames.next(); {
			case err != nil:
				t.Fatal(err)
			case f.kind == kindAck:
				t.Fatal("the sender is given room before it is told to stop")
			case f.kind == kindStop:
				return
			}
		}
	})
}

func TestNewPeerGetsWhatWasNotConsumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second, agent := NewClientSession(), NewClientSession(), NewAgentSession()
		defer first.Close()
		defer second.Close()
		defer agent.Close()
		say := func(text string) {
			if _, err := io.WriteString(agent.Sender(Stdout), text); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		join(first, agent)
		say("read")
		if _, err := io.ReadFull(first.Receiver(Stdout), make([]byte, 4)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait() // for the acknowledgement
		say("unread")
		agent.Restart()
		agent.Sender(Stdout).End()
		join(second, agent)
		if got, err := io.ReadAll(second.Receiver(Stdout)); string(got) != "unread" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestTruncatedTunnelIsAReset(t *testing.T) {
	whole := encode(frame{kind: kindData, payload: []byte("abc")}, frame{kind: kindEnd, offset: 3})
	for n := range len(whole) + 1 {
		got, err := io.ReadAll(NewTunnel(script{bytes.NewReader(whole[:n])}))
		if n < len(whole) && (!errors.Is(err, ErrReset) || errors.Is(err, io.EOF)) {
			t.Errorf("cut at %d: got %v, want a reset", n, err)
		}
		if n == len(whole) && (err != nil || string(got) != "abc") {
			t.Errorf("whole: got %q, %v", got, err)
		}
	}
}

// recorder is a peer that only listens.
type recorder struct{ bytes.Buffer }

func (*recorder) Close() error { return nil }

func TestTunnelWritesTheReleasedFormat(t *testing.T) {
	const data = "\x01\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x02" + "hi"
	const afterKind = "\x00" + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x00"
	for kind, end := range map[string]func(*Tunnel) error{"\x02": (*Tunnel).CloseWrite, "\x03": (*Tunnel).Reset} {
		var peer recorder
		tunnel := NewTunnel(&peer)
		_, err := io.WriteString(tunnel, "hi")
		if err := errors.Join(err, end(tunnel)); err != nil || peer.String() != data+kind+afterKind {
			t.Errorf("wrote %q, %v", peer.String(), err)
		}
		if _, err := io.WriteString(tunnel, "late"); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("a write after the end gave %v", err)
		}
	}
}
