// What the routes of reports send, as global types for tsc. This file is not served.

/**
 * @typedef {object} Life
 * @property {string} sandbox_id
 * @property {string} instance
 * @property {string} [client]
 * @property {string} [image]
 * @property {string} [runtime]
 * @property {string} [project]
 * @property {string} [agent]
 * @property {string} [created]
 * @property {string} [removed]
 * @property {string} [state]
 */

/** @typedef {{lives: Life[], more: boolean}} LifeList */
/** @typedef {{kind: string, source?: string, path?: string, writable?: boolean, detail?: string}} Access */
/**
 * @typedef {{host: string, ports: number[], connections: number, sent: number, received: number,
 *   at_most: ?number, flagged?: number}} ReportHost
 */
/** @typedef {{host: string, port: number, reason: string, count: number, detail?: string}} ReportRefusal */
/** @typedef {{host?: string, none?: boolean, limit: number, added: number, sent: number}} UploadLimit */

/**
 * @typedef {object} ReportParts
 * @property {Access[]} access
 * @property {{env: string, hosts: string[]}[]} secrets
 * @property {ReportHost[]} hosts
 * @property {?number} others_at_most
 * @property {UploadLimit[]} upload_limits
 * @property {ReportRefusal[]} refusals
 * @property {LogRecord[]} decisions
 * @property {LogRecord[]} events
 * @property {LogRecord[]} gaps
 * @property {string[]} notes
 */

/** @typedef {Life & ReportParts} LifeReport */
