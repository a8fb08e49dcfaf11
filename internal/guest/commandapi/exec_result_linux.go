package commandapi

import (
	"net/http"
	"time"

	"sallyport/api/commands"
	"sallyport/internal/agentproto"
	"sallyport/internal/guest/httpjson"
	"sallyport/internal/guest/job"
)

// firstResult stops a process whose client left without learning its id.
func (a *API) firstResult(w http.ResponseWriter, r *http.Request, p *process, yield <-chan time.Time) (any, error) {
	if p.named {
		return a.nextResult(w, r, p, yield, &job.Offsets{})
	}
	p.Wait(r.Context(), yield)
	if r.Context().Err() != nil {
		p.Stop()
		<-p.Done()
	}
	return a.sendResult(w, r, p, nil)
}

// nextResult leaves the output for another call if this call's client has left.
func (a *API) nextResult(w http.ResponseWriter, r *http.Request, p *process, yield <-chan time.Time, from *job.Offsets) (any, error) {
	p.Wait(r.Context(), yield)
	if r.Context().Err() != nil {
		return httpjson.Sent{}, nil
	}
	return a.sendResult(w, r, p, from)
}

func (a *API) sendResult(w http.ResponseWriter, r *http.Request, p *process, from *job.Offsets) (any, error) {
	result, last := p.collect(from)
	if last {
		a.processes.retire(p)
	}
	p.echoMark(w)
	if r.Header.Get(agentproto.PackedHeader) == "" {
		return result.Unpacked(), nil
	}
	result.Send(w)
	return httpjson.Sent{}, nil
}

// collect reads p's output from some offsets on, or with nil what has not been taken. While a stream
// has the output, only offsets get any, and it is not taken. last says that nothing is left to take.
func (p *process) collect(from *job.Offsets) (r agentproto.ResultParts, last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// The status comes first: if it has an exit code, the output is complete.
	r.Result = commands.Result{Status: p.status(), Encoding: p.encoding}
	at, _ := p.Output.Position()
	if from != nil {
		at = *from
	}
	var dropped job.Offsets
	if from != nil || p.stream == nil {
		for _, c := range p.Output.Tail(at) {
			dropped[c.Stream] += c.Offset - at[c.Stream]
			at[c.Stream] = c.End()
			r.Parts = append(r.Parts, agentproto.OutputPart{Stderr: c.Stream == job.Stderr, Data: c.Data})
		}
	}
	if p.stream == nil {
		p.Output.Take(at)
	}
	r.Offsets, r.DroppedBytes = publicOffsets(at), dropped[job.Stdout]+dropped[job.Stderr]
	r.StdoutDroppedBytes, r.StderrDroppedBytes = dropped[job.Stdout], dropped[job.Stderr]
	return r, p.stream == nil && r.ExitCode != nil
}
