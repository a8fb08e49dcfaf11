// Package fill writes a private copy into the workspace, as quickly as it can.
package fill
