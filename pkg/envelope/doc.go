// Package envelope holds the data that travels: the wire types, their decoding and limits,
// the fingerprint and the derived ids. It does no I/O.
//
// Fingerprints, derived ids and the message encoding are stored. Changing how one is
// computed makes users' existing data unreadable or lets an old command run again.
package envelope
