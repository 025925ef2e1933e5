package senders

// Trait is one way in which a sender departs from the plain, correct one.
type Trait string

// The traits that are legal.
const (
	RetriesClientErrors  Trait = "retries-client-errors"
	RevalidatesRedirects Trait = "revalidates-redirects"
	RefusesOnlyToDeliver Trait = "refuses-only-at-delivery"
	Broadcasts           Trait = "broadcasts"
	ResendsAfterReset    Trait = "resends-at-once-after-a-reset"
	CachesDNS            Trait = "caches-dns"
	MakesOwnSecrets      Trait = "makes-its-own-secrets"
	FullJitter           Trait = "full-jitter"
	NeverReadsAnswers    Trait = "never-reads-answers"
	RefusesWhenFull      Trait = "refuses-events-when-full"
	Polls                Trait = "polls-its-queue"
	// PollsRarely polls less often than its longest gap, so that its backoff cannot be seen.
	PollsRarely Trait = "polls-its-queue-rarely"
	// LosesAnAttempt has the second attempt of an endpoint's fifth event fail before it connects, as on a busy machine.
	LosesAnAttempt Trait = "loses-an-attempt"
	// OneLine sends an endpoint's events strictly in turn, whatever they are about.
	OneLine Trait = "one-line-for-each-endpoint"
	// WaitsLong has one gap, of 8 s.
	WaitsLong Trait = "waits-long"
	// OneRetry has one gap, of 800 ms.
	OneRetry Trait = "one-retry"
	// FirstRetryAtOnce declares, and keeps, a first gap of zero.
	FirstRetryAtOnce Trait = "first-retry-at-once"
	// Lags is 150 ms late with each attempt, as on a busy machine.
	Lags Trait = "lags"
	// StallsTwoResends is 600 ms late with its HTTP library's first resend, for two events.
	StallsTwoResends Trait = "stalls-two-resends"
	// StallsTwoRetries is 600 ms late with the fourth retry of the first two events that get one.
	StallsTwoRetries Trait = "stalls-two-retries"
	// StallsBriefly is StallsNineRetries by half a second, which undeclared jitter could account for.
	StallsBriefly Trait = "stalls-briefly"
	// IDLikeAMarker starts each body with an id that has a marker's shape, as a random one does at times.
	IDLikeAMarker Trait = "id-like-a-marker"
	// LateFirstRetry is 650 ms late with each first retry, as a sender is that falls behind a burst.
	LateFirstRetry Trait = "late-first-retry"
	// StallsNineRetries is a second late with the third retry of the first nine events that get one.
	StallsNineRetries Trait = "stalls-nine-retries"
	// StallsFirstAttempts is 500 ms late with the first attempts at every third endpoint.
	StallsFirstAttempts Trait = "stalls-first-attempts"
	// BunchesByChance gives all but two of the first 32 third retries the same gap, as jitter that polling rounds up may.
	BunchesByChance Trait = "bunches-by-chance"
	// OnIPv6 allows ::1, as on a system with no 127.0.0.2.
	OnIPv6 Trait = "on-ipv6"
)

// Legal returns the traits for which no scenario may fail or warn.
func Legal() []Trait {
	return []Trait{
		RetriesClientErrors, RevalidatesRedirects, RefusesOnlyToDeliver, Broadcasts, ResendsAfterReset, CachesDNS,
		MakesOwnSecrets, FullJitter, NeverReadsAnswers, RefusesWhenFull, Polls,
	}
}

// The traits that are defects.
const (
	SendsNothing         Trait = "sends-nothing"
	Unsigned             Trait = "unsigned"
	SignsOtherBytes      Trait = "signs-other-bytes"
	KeyNotDecoded        Trait = "key-not-decoded"
	Milliseconds         Trait = "timestamp-in-milliseconds"
	LengthInCharacters   Trait = "length-in-characters"
	NarrowsText          Trait = "narrows-text"
	OneSecretForAll      Trait = "one-secret-for-all"
	SendsSecret          Trait = "sends-the-secret"
	NoEnvelope           Trait = "no-envelope"
	DeliversInline       Trait = "delivers-inline"
	SavesUnverified      Trait = "saves-unverified"
	KeepsOldSecret       Trait = "keeps-the-old-secret"
	OneWorkerHears       Trait = "tells-one-worker-of-a-rotation"
	Only200              Trait = "only-200-counts"
	ResendsAfter200      Trait = "never-records-success"
	ParsesAnswer         Trait = "parses-the-answer"
	NeverRetries         Trait = "never-retries"
	RetriesOnly5xx       Trait = "retries-only-5xx"
	DropsNetworkErrors   Trait = "drops-network-errors"
	OnlyLibraryResends   Trait = "only-the-library-resends"
	NewIDEachAttempt     Trait = "new-id-each-attempt"
	IDOfResource         Trait = "id-of-the-resource"
	OneAttemptID         Trait = "one-attempt-id"
	RetriesUnsigned      Trait = "retries-unsigned"
	SignsOnce            Trait = "signs-once"
	RetriesEmpty         Trait = "retries-empty"
	HotLoop              Trait = "hot-loop"
	FlatGaps             Trait = "flat-gaps"
	Lockstep             Trait = "lockstep"
	RetriesForEver       Trait = "retries-for-ever"
	Spares429            Trait = "spends-no-attempt-on-429"
	SparesNetworkErrors  Trait = "spends-no-attempt-on-network-errors"
	ExtraNetworkAttempts Trait = "gives-network-errors-twice-the-attempts"
	GivesUpEarly         Trait = "gives-up-early"
	RetriesTerminal      Trait = "retries-what-it-calls-terminal"
	DropsRetryable       Trait = "drops-what-it-promises-to-retry"
	IgnoresRetryAfter    Trait = "ignores-retry-after"
	JittersRetryAfter    Trait = "jitters-retry-after"
	ObeysNegativeWait    Trait = "obeys-a-negative-retry-after"
	ObeysHugeWait        Trait = "obeys-a-huge-retry-after"
	HasNoCap             Trait = "has-no-cap-but-overflows"
	CapsOnlySeconds      Trait = "caps-seconds-but-not-dates"
	Obeys429Alone        Trait = "obeys-only-a-429-and-with-no-cap"
	Retries410           Trait = "retries-410"
	Retries410Late       Trait = "retries-410-behind-a-backlog"
	KeepsGoneEndpoint    Trait = "keeps-a-gone-endpoint"
	NoTimeout            Trait = "no-timeout"
	TimeoutPerRead       Trait = "timeout-per-read"
	ReadsWholeAnswer     Trait = "reads-the-whole-answer"
	InflatesAnswer       Trait = "inflates-the-answer"
	ChokesOnBinary       Trait = "chokes-on-binary"
	LeaksConnections     Trait = "leaks-connections"
	FollowsAgainstPolicy Trait = "follows-against-its-policy"
	FollowsAsGet         Trait = "follows-as-get"
	CountsRedirect       Trait = "counts-a-redirect-as-delivered"
	RedirectSkipsGuard   Trait = "redirect-skips-the-guard"
	NoGuard              Trait = "no-guard"
	BlocksByText         Trait = "blocks-by-text"
	TrustsURLPrefix      Trait = "trusts-the-url-prefix"
	GuardsOnlyIPv4       Trait = "guards-only-ipv4"
	GuardsOnlyLiterals   Trait = "guards-only-literals"
	ChecksFirstAnswer    Trait = "checks-the-first-answer"
	SkipsAliases         Trait = "skips-aliases"
	AllowsFailedLookup   Trait = "allows-a-failed-look-up"
	ResolvesTwice        Trait = "resolves-twice"
	ResolvesThrice       Trait = "checks-twice-and-resolves-again"
	ChecksAtRegistration Trait = "checks-only-at-registration"
	ChecksFirstAttempt   Trait = "checks-only-the-first-attempt"
	MissesSharedRange    Trait = "misses-the-shared-range"
	AllowsHTTP           Trait = "allows-http"
	TrustsAnyCertificate Trait = "trusts-any-certificate"
	SkipsNameCheck       Trait = "skips-the-certificate-name"
	IgnoresSubscription  Trait = "ignores-subscriptions"
	OneWorker            Trait = "one-worker"
	RetriesAllEndpoints  Trait = "retries-every-endpoint"
	RetriesItsLoop       Trait = "retries-its-loop-over-endpoints"
	OutlivesEndpoint     Trait = "outlives-its-endpoint"
	DropsWhenFull        Trait = "drops-events-when-full"
	ForgetsOnRestart     Trait = "forgets-on-restart"
	SendsBeforeCommit    Trait = "sends-before-the-commit"
	HidesFailure         Trait = "hides-failure"
	RedrivesAsNew        Trait = "redrives-as-a-new-event"
	Overtakes            Trait = "overtakes"
	ReleasesTogether     Trait = "releases-waiting-events-together"
	LogsSecret           Trait = "logs-the-secret"
	LogsSecretAtTheEnd   Trait = "logs-the-secret-on-giving-up"
	LogsURL              Trait = "logs-the-url"
	LogsPayload          Trait = "logs-the-payload"
)

// The traits that earn a must a warning, or need a schedule of their own to show.
const (
	KeepsSecretInJob Trait = "keeps-the-secret-in-the-job"
	TimesOutLate     Trait = "times-out-late"
	NewIDOnRestart   Trait = "new-id-after-a-restart"
	// EndsInABurst declares two more gaps than the others, and waits for neither.
	EndsInABurst Trait = "ends-in-a-burst"
	// AtOnceThenFlat retries at once, and then at a flat rate.
	AtOnceThenFlat Trait = "at-once-then-flat"
	// ExtraNetworkAttempt gives a network error one attempt more than is declared.
	ExtraNetworkAttempt Trait = "gives-network-errors-one-attempt-more"
	// NetworkGapsFlat waits the first gap after every network error, and NetworkHotLoop not at all.
	NetworkGapsFlat Trait = "flat-gaps-after-network-errors"
	NetworkHotLoop  Trait = "hot-loop-after-network-errors"
	// WaitsForItsBatch polls twice a second, but only once all that it took has been attempted.
	WaitsForItsBatch Trait = "waits-for-its-batch"
)

// Defect is a trait, and the scenarios that must each catch it, as patterns without the leading "sender.".
type Defect struct {
	Trait    Trait
	CaughtBy []string
}

// Defects returns every defect.
func Defects() []Defect {
	by := func(trait Trait, patterns ...string) Defect { return Defect{trait, patterns} }
	return []Defect{
		by(SendsNothing, "request.arrives"),
		by(Unsigned, "request.signature"),
		by(SignsOtherBytes, "request.signature"),
		by(KeyNotDecoded, "request.signature"),
		by(Milliseconds, "request.signature"),
		by(LengthInCharacters, "request.unicode"),
		by(NarrowsText, "request.unicode"),
		by(OneSecretForAll, "request.own-secret"),
		by(SendsSecret, "request.no-secret-sent"),
		by(NoEnvelope, "request.envelope"),
		by(DeliversInline, "request.queued"),
		by(SavesUnverified, "request.handshake"),
		by(KeepsOldSecret, "request.rotation"),
		by(OneWorkerHears, "request.rotation"),
		by(Only200, "success.status.20[124]"),
		by(ResendsAfter200, "success.status.200"),
		by(ParsesAnswer, "success.any-body"),
		by(NeverRetries, "retry.status.5*"),
		by(RetriesOnly5xx, "retry.status.4*"),
		by(DropsNetworkErrors, "retry.network.*"),
		by(OnlyLibraryResends, "retry.network.reset"),
		by(NewIDEachAttempt, "retry.stable-id"),
		by(IDOfResource, "retry.stable-id"),
		by(OneAttemptID, "retry.unique-attempt-id"),
		by(RetriesUnsigned, "retry.signed"),
		by(SignsOnce, "retry.fresh-timestamp"),
		by(RetriesEmpty, "retry.whole-body"),
		by(HotLoop, "retry.backoff"),
		by(FlatGaps, "retry.backoff"),
		by(Lockstep, "retry.jitter"),
		by(RetriesForEver, "retry.bounded*"),
		by(Spares429, "retry.bounded-after.429"),
		by(SparesNetworkErrors, "retry.bounded-after.reset"),
		by(ExtraNetworkAttempts, "retry.bounded-after.reset"),
		by(GivesUpEarly, "retry.bounded"),
		by(RetriesTerminal, "retry.client-error.*"),
		by(DropsRetryable, "retry.client-error.404"),
		by(IgnoresRetryAfter, "retry.retry-after-seconds", "retry.retry-after-date"),
		by(JittersRetryAfter, "retry.retry-after-seconds"),
		by(ObeysNegativeWait, "retry.retry-after-junk"),
		by(ObeysHugeWait, "retry.retry-after-junk"),
		by(HasNoCap, "retry.retry-after-junk"),
		by(CapsOnlySeconds, "retry.retry-after-junk"),
		by(Obeys429Alone, "retry.retry-after-junk"),
		by(Retries410, "gone.stops"),
		by(Retries410Late, "gone.stops"),
		by(KeepsGoneEndpoint, "gone.disables"),
		by(NoTimeout, "timeout.hang", "retry.network.timeout"),
		by(TimeoutPerRead, "timeout.drip-*"),
		by(ReadsWholeAnswer, "response.oversize.*", "response.endless.*"),
		by(InflatesAnswer, "response.gzip"),
		by(ChokesOnBinary, "response.binary"),
		by(LeaksConnections, "response.connections"),
		by(FollowsAgainstPolicy, "redirect.status.30[78]"),
		by(FollowsAsGet, "redirect.status.30[123]"),
		by(CountsRedirect, "redirect.status.302"),
		by(RedirectSkipsGuard, "redirect.to-trap"),
		by(NoGuard, "destination.literal.dotted", "destination.literal.localhost"),
		by(BlocksByText, "destination.literal.short", "destination.literal.integer", "destination.literal.hex", "destination.literal.octal"),
		by(TrustsURLPrefix, "destination.literal.user-info"),
		by(GuardsOnlyIPv4, "destination.literal.mapped*", "destination.literal.ipv6"),
		by(GuardsOnlyLiterals, "destination.dns-forbidden"),
		by(ChecksFirstAnswer, "destination.dns-mixed"),
		by(SkipsAliases, "destination.dns-cname"),
		by(AllowsFailedLookup, "destination.dns-failure"),
		by(ResolvesTwice, "destination.rebind"),
		by(ResolvesThrice, "destination.rebind"),
		by(ChecksAtRegistration, "destination.rebind"),
		by(ChecksFirstAttempt, "destination.rebind"),
		by(MissesSharedRange, "destination.address-classes"),
		by(AllowsHTTP, "destination.https-only"),
		by(TrustsAnyCertificate, "destination.certificate.*"),
		by(SkipsNameCheck, "destination.certificate.wrong-name"),
		by(IgnoresSubscription, "isolation.subscription"),
		by(OneWorker, "isolation.slow-endpoint"),
		by(RetriesAllEndpoints, "isolation.fan-out"),
		by(RetriesItsLoop, "isolation.fan-out"),
		by(OutlivesEndpoint, "isolation.removed"),
		by(DropsWhenFull, "durability.burst"),
		by(ForgetsOnRestart, "durability.restart"),
		by(SendsBeforeCommit, "durability.rollback"),
		by(HidesFailure, "durability.dead-letter"),
		by(RedrivesAsNew, "durability.redrive"),
		by(Overtakes, "order.per-resource"),
		by(ReleasesTogether, "order.per-resource"),
		by(LogsSecret, "logs.no-secret"),
		by(LogsSecretAtTheEnd, "logs.no-secret"),
		by(LogsURL, "logs.no-secret"),
		by(LogsPayload, "logs.no-payload"),
	}
}
