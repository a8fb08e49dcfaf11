package mcptools

import (
	"context"
	"io"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"sallyport/api/commands"
	"sallyport/internal/version"
)

const instructions = "These tools work in one Linux sandbox, which is made at the first call and removed with the session. " +
	"Relative paths start at /workspace. The user controls what the sandbox may reach on the network, and no tool can change that. " +
	"A command's result names each destination that was blocked, and says whether to wait for the user."

// server is an MCP server to which the tools are being added.
type server struct {
	*sdk.Server
	sessionOf func(*sdk.ServerSession) *Session
}

// NewServer returns an MCP server with all the tools. For each call, sessionOf finds the
// session that belongs to the caller's connection.
func NewServer(sessionOf func(*sdk.ServerSession) *Session) *sdk.Server {
	s := &server{sdk.NewServer(
		&sdk.Implementation{Name: "sallyport", Title: "Sallyport sandbox", Version: version.Version},
		&sdk.ServerOptions{Instructions: instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}},
	), sessionOf}
	s.addCommandTools()
	s.addFileTools()
	s.addNetworkTool()
	return s.Server
}

// The hints that a host may use in deciding whether to ask its user.
var (
	commandHints  = &sdk.ToolAnnotations{}
	writeHints    = &sdk.ToolAnnotations{OpenWorldHint: new(false)}
	readOnlyHints = &sdk.ToolAnnotations{OpenWorldHint: new(false), ReadOnlyHint: true}
)

// addTool adds a tool. If do returns an error, the model gets it as a failed result.
func addTool[In any](s *server, name string, hints *sdk.ToolAnnotations, description string, do func(context.Context, Sandbox, In) (sdk.Content, error)) {
	tool := &sdk.Tool{Name: name, Description: description, Annotations: hints}
	sdk.AddTool(s.Server, tool, func(ctx context.Context, req *sdk.CallToolRequest, in In) (*sdk.CallToolResult, any, error) {
		var content sdk.Content
		err := s.sessionOf(req.Session).use(ctx, func(ctx context.Context, sb Sandbox) (err error) {
			content, err = do(ctx, sb, in)
			return err
		})
		if err != nil {
			return nil, nil, err
		}
		return &sdk.CallToolResult{Content: []sdk.Content{content}}, nil, nil
	})
}

func textContent(text string) sdk.Content { return &sdk.TextContent{Text: text} }

// Serve serves one session, as JSON lines, until in ends or ctx does. It returns once
// the sandbox has been removed.
func Serve(ctx context.Context, open Open, in io.ReadCloser, out io.WriteCloser) error {
	only := NewSession(ctx, open)
	defer only.End()
	s := NewServer(func(*sdk.ServerSession) *Session { return only })
	return s.Run(ctx, &sdk.IOTransport{Reader: in, Writer: out, MaxLineLength: commands.MaxRequest})
}
