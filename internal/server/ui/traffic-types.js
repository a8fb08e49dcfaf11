// What the log's routes send, as global types for tsc. This file is not served.

/**
 * @typedef {object} HostTotal
 * @property {string} host
 * @property {number} bytes_up
 * @property {number} bytes_down
 * @property {number} connections
 * @property {number} refusals
 * @property {number} flagged
 * @property {number} open
 * @property {number} open_bytes_up
 * @property {number} open_bytes_down
 */

/** @typedef {{hosts: HostTotal[], host_count: number, unnamed: HostTotal, sum: HostTotal}} LogTotals */

/** @typedef {{host: string, values: number[]}} ChartSeries */
/** @typedef {{start: string, step_seconds: number, steps: number, as_moved: boolean, series: ChartSeries[]}} LogChart */

/** @typedef {{records: LogRecord[], unstored_gaps?: LogRecord[]}} RecordList */
