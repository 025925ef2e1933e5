// Package harness runs scenarios against a webhook receiver or sender, and judges what it sees.
//
// Package scenarios holds the catalogue and the one-line entry points for go test. Most users start there, and need only these:
//
//   - [ReceiverConfig] and [SenderConfig], which describe the subject;
//   - [Hook] and [Probe], which reach it, and their makers, such as [Command], [Get] and [FileProbe];
//   - [Report], which comes back.
//
// The rest is for writing a [Scenario]. Its body acts through a [Receiver] or a [Sender], and [CertifyReceiver] or
// [CertifySender] takes a catalogue of them through calibration, the stages and a final recount.
package harness
