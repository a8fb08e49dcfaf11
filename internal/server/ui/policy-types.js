// What the API says about a policy, as global types for tsc. This file is not served.

/** @typedef {{kind: string, name?: string}} Origin */

/** @typedef {{kind: string, rule: string, origins: Origin[], grant?: Grant, revoked?: boolean, note?: string}} Rule */

/**
 * @typedef {object} Verdict
 * @property {"allow" | "ask" | "deny" | "unknown"} verdict
 * @property {string} reason
 * @property {Origin[]} [origins]
 * @property {string} why
 * @property {string} [remedy]
 * @property {string} [caveat]
 * @property {boolean} [unresolved]
 * @property {string} [allow_rule]
 */

/**
 * @typedef {object} Change
 * @property {"deny" | "revoke" | "remove_grant"} action
 * @property {string} [sandbox_id]
 * @property {string} [instance]
 * @property {string} [rule]
 * @property {Scope} [scope]
 * @property {boolean} [exact]
 * @property {string} [grant_id]
 */

/** @typedef {{effects: {kind: string, message: string}[], more?: number}} Preview */
