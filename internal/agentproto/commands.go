package agentproto

// CommandsPrefix starts the agent's routes. A failure is an Error, as JSON.
//
//	POST exec                   ExecRequest       Result
//	POST exec/stream            ExecRequest       an Event a line
//	POST run_bash               RunBashRequest    Result
//	POST run_python             RunPythonRequest  Result
//	GET  activity                                 Activity
//	GET  processes                                ProcessList
//	POST processes/{id}/stdin   WriteRequest      Result
//	POST processes/{id}/stop                      Result
//	GET  processes/{id}/stream                    an Event a line
const CommandsPrefix = "/v1/ext/"
