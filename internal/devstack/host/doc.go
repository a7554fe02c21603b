// Package host holds what starting a local server needs from the operating
// system: child processes, file locks, ports and a download cache.
package host
