// What the API sends, as global types for tsc. This file is not served.

/** @typedef {"once" | "temporary" | "sandbox" | "always"} Scope */

/**
 * @typedef {object} Prompt
 * @property {string} id
 * @property {string} version
 * @property {string} sandbox_id
 * @property {string} instance
 * @property {string} [source]
 * @property {string} host
 * @property {number} port
 * @property {string} [method] set if it is about one request
 * @property {string} [path]
 * @property {string} protocol
 * @property {number} waiting
 * @property {number} attempts
 * @property {string} created
 * @property {string} [deadline] absent when no connection is held
 * @property {boolean} [program_left]
 * @property {number} temporary_seconds
 * @property {{domain: string, unicode?: string, wildcard?: string, warnings: {kind: string, message: string}[]}} advice
 * @property {string} [kind] set for a review
 * @property {string} [summary]
 * @property {Fact[]} [facts]
 */

/** @typedef {{label: string, text: string, role: "essential" | "further" | "context"}} Fact */

/**
 * @typedef {object} Closure
 * @property {string} id
 * @property {"allowed" | "denied" | "withdrawn"} outcome
 * @property {string} [by]
 * @property {string} [rule]
 * @property {Scope} [scope]
 * @property {number} [temporary_seconds]
 */

/**
 * @typedef {Closure & {sandbox_id: string, host: string, port: number, method?: string, path?: string,
 *   summary?: string, time: string}} Answer
 */

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} instance
 * @property {string} state
 * @property {{[key: string]: string}} [labels]
 * @property {string} runtime
 * @property {string} image
 * @property {string[]} [command]
 * @property {string} mode
 * @property {string} approval
 * @property {string} created
 * @property {number} [exit_code]
 * @property {string} config_path
 * @property {boolean} foreground
 * @property {boolean} aio
 * @property {string} [client]
 * @property {string} [project]
 * @property {boolean} [out_of_memory]
 * @property {string} [exit_cause]
 * @property {string} [exit_detail]
 * @property {boolean} [learn]
 * @property {boolean} [ssh_agent]
 * @property {number} [temporary_seconds]
 * @property {{host_path?: string, volume?: string, sub_path?: string, container_path: string, read_only?: boolean}[]} [mounts]
 * @property {{host: number, sandbox: number}[]} [ports]
 * @property {number} revision grows when the policy changes
 */

/**
 * @typedef {object} Grant
 * @property {string} id
 * @property {string} rule
 * @property {string} [method] set if it is about one request
 * @property {string} [path]
 * @property {boolean} allow
 * @property {Scope} scope
 * @property {string} [sandbox_id]
 * @property {string} [source]
 * @property {string} [expires]
 * @property {string} by
 */

/**
 * @typedef {object} LogRecord
 * @property {number} [id] absent while the connection is open
 * @property {string} time
 * @property {string} sandbox_id
 * @property {string} kind
 * @property {string} host
 * @property {number} port
 * @property {string} verdict
 * @property {string} reason
 * @property {string} rule
 * @property {number} bytes_up
 * @property {number} bytes_down
 * @property {string} [protocol]
 * @property {string} [address]
 * @property {string} [method]
 * @property {string} [path]
 * @property {number} [status]
 * @property {number} [duration_ms]
 * @property {string} [error]
 * @property {string} [detail]
 * @property {boolean} [flagged]
 * @property {number} [count]
 * @property {string} [by]
 */

/**
 * A page of the app. While it shows, update is called after every change and once a second.
 * @typedef {{node: HTMLElement, update: (argument: string) => void, enter?: () => void}} View
 */
