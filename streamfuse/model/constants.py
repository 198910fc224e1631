"""Every number that shapes an answer for values that change, with its unit and its reason.

Three units recur. A *beat* is the usual time between two reports of one source. An entity's *scale* is the
usual size of a change in its sources' values, and its *pace* the usual time between such changes. Its
*spread* is the usual gap between two sources that differ.
"""

# Learning

MEMORY = 1000.0
"""Samples. Enough to tell sources apart that differ by a tenth."""
YOUNG_MEMORY = 8.0
YOUTH = 0.15
"""A young mean remembers YOUNG_MEMORY samples and this share of the rest: the first were judged by
guesses."""
NOISE_MEMORY = 300.0
"""Samples, for deviations. A wrong one leads to wrong mappings, so it must not last."""
RATING_MEMORY = 200.0
"""Samples. Ratings are for people, who want to see within minutes that a fault has begun or ended."""
ENTITY_MEMORY = 32.0
"""Samples, for what is learned of one entity, or of one source on it. That has to follow a change of mood."""
OUTLIER_CLIP = 4.0
"""Usual sizes. No sample counts for more, so that one spike spoils no mean."""
WILD_RUN = 4
COLLAPSE = 30.0
"""A usual size starts afresh after WILD_RUN clipped samples in a row, or twice as many this much too
small."""

# Who is live

OVERDUE_BEATS = 3.0
"""A source that misses so many beats, while most others go on, is silent."""
GONE_BEATS = 10.0
"""After so many it is silent even if only a minority has gone on."""
GONE_AFTER_ONE_REPORT = 200.0
"""The others' beats. A source that has spoken once may just be a hundred times slower than they are."""
STALE_BEATS = 5.0
"""A value is stale when its slowest source has missed so many. Irregular sources often miss three."""
STUCK_REPEATS = 2
"""Repeats of a value that the others have left, after which a source is stuck and not just behind."""
OVERTAKEN_RUN = 3
"""Reports in a row that a source stamps far before its own newest, which shows that one to be misdated."""
SURVEY_REPORTS = 8
"""Reports between two surveys of an entity's beat, scale and pace, which change slowly."""

# The fence

DISTANCE_ROOM = 2.0
"""A source allows values this many times as far from the centre as its own. That covers standing biases."""
MOVEMENT_ROOM = 1.5
"""Deviations of how far the truth has moved since a source reported, judged by its own changes alone."""
MOST_CHANGES = 9.0
"""A source's room grows as for so many of its changes at most, so that no lull or clock opens the fence."""
JUMP_ROOM = 3.0
"""Scales beyond the fence that a claim may go until the others answer. Ordinary steps are smaller."""
STILL_ROOM = 4.0
"""Radii. Sources that have never changed show no noise, so their distances alone must make the room."""
CLOSE_AGREEMENT = 8.0
"""A source departs from a close majority if it is this many times further from the centre than most are."""
NEAR = 0.05
"""A share of the value. Of two sources neither can be outvoted, so both count if they are so near."""

# The poll

SHARED_STALENESS = 0.5
"""The share of an old report's error that older ones have too, as they all missed the same movement."""
REPORTER_BLAME = 0.25
"""When a new report differs from a held one, the share of the blame that it takes. It may just be first."""
LEAST_SHARE = 0.4
"""Of a pair's variance. A source with less learns as if it had this much, which keeps its steps small."""
LOG_RANGE = 7.0
"""Learned variances stay within e to this power of the squared spread. It caps any source's weight."""
LEAST_POWER, MOST_POWER = 0.5, 2.0
"""Of a report's age, in its variance: from a value that keeps returning to one that keeps its course."""
STEADY_BIAS = 3.0
"""A source's offset is taken off its reports once it is this many times its own variation."""
BIAS_SAMPLES = 10
"""Reports before an offset counts as steady."""
SMOOTHING_BEATS = 2.0
MOST_SMOOTHING = 0.75
"""The smoothed poll leans on the poll's mean over so many beats: by this share at most, where all is
noise."""

# The referee

SHARPNESS = 60.0
"""An estimator with a tenth more loss than the best has e^-6 of its share, once MEMORY reports have
judged."""
EARLIER_BEATS = 1.0
"""Answers are also judged as they stood about this long ago, since lagging sources favour a lagging
answer."""
LEAST_JUDGE_VARIANCE = 0.01
"""Squared spreads. A judge counts by its precision, up to this."""
LEAST_PART = 0.01
"""An estimator with a smaller share is not asked how sure it is, which saves the time."""
TRUTH_WEIGHT = 20.0
"""A known truth counts as this many reports."""

# The window

LEAST_NOISE, MOST_NOISE = 0.01, 1.5
"""Scales. The first caps any source's weight. More than the second could explain any wrong mapping."""
MOST_WRONG = 0.5
"""A share of reports. A source that was taken to send only junk could never show otherwise."""
LEAST_STEP = 0.05
"""Scales. Even a counter's steps are taken to vary this much."""
WIDE_SHARE = 0.02
"""Of steps: those that are several times the usual size."""
LEAST_MISS = 0.03
"""The chance of missing an update, and of reporting one, is never taken to be less."""
LEAST_JITTER = 0.01
"""Paces. No source is taken to be more punctual."""
FIRST_LAG = 2.0
"""Paces. A new source's lag is taken to be this long and this unsure, so that values decide its first
mappings."""
NEGLIGIBLE = 1e-4
"""A product of chances is not carried on below this."""
LEAST_LEAD = 0.005
"""The chance that a source is the first to tell of an update is never taken to be less."""
LEAD_WAIT = 2.0
"""First reports wait this many times as long as exponential lags would have it: the quickest often miss."""
LAG_ANCHOR = 0.3
"""Of the quickest source's delay, which each lesson takes off. Nothing else says where lags start from."""
PROBED_LAGS = (0.0, 0.3, 0.7, 1.2, 2.0, 3.0, 4.5, 6.5, 9.0, 13.0)
"""Paces, up to the window's length."""
LEAST_PROBES = 20
"""Reports that must be probed before a source's lag is given up. It then restarts as if from so many."""
LABEL_WAYS = 5.0
"""How many wrong labels a source is taken to choose among."""
OPEN_LABELS = 2000.0
"""How many labels an open vocabulary is taken to have."""
LABEL_JUNK = 0.1
"""Of wrong labels: those that tell of no update at all."""
UNSEEN_TRANSITIONS = 3.0
"""Transitions that each label is presumed to have had, to labels at large."""
SOFTNESS = 0.02
"""The share of steps that may break a declared prior."""

# Copying

COPYING = 0.85
"""The share of its mistakes that a source must have in common with one other to be its copier."""
LEAST_MISTAKES = 6.0
"""Mistakes that must be seen first. Independent sources share a few by chance."""
LABEL_MISTAKE = 0.6
"""Of a mistaken number. Two wrong labels are far more often equal by chance."""
ECHO_BEATS, NEAR_BEATS = 2.0, 0.5
"""How long before a mistake another source may have made the same one, and one that is only near it."""
WENT = 0.33
"""Of a blip's size. Another source that came this near to it saw something too."""
STAYED = 0.75
"""Another source stayed put if it is nearer to where the blip ended than this share of its distance
from it."""
MISTAKE_MEMORY = 50.0
"""Mistakes. A source that stops copying is cleared after about eight of its own."""

# The answer

AGREEMENT = 3.0
"""A source backs a number that is within so many deviations of its own."""
DISPUTE = 0.75
"""A value is disputed when those against it weigh this share of those for it."""
COVERAGE = 0.9
"""The chance that an interval holds the truth."""
FIRST_WAIT, FIRST_LAG_SHARE = 0.4, 0.6
"""A first report comes after this share of its source's jitter. And lags that are learned from noisy mappings
come out too long, so only this share of them counts toward the chance of a change that is still unseen."""
UNSEEN_DELAY = 0.01
"""Paces. Even the quickest source is taken to be this late, since a delay that all share cannot be
measured."""
UNNAMED_LABELS = 0.25
"""Log odds. The weight in the poll of all the labels that no source names."""
SETTLED_REPEATS = 8
"""Once every source has repeated its number this often, the poll takes it to be steady."""
RIGHT_WITHIN = 0.5
"""Scales. A number this near the truth is right, for `reliability`."""
PRECISION = 0.001
"""Scales. A number that no source reported is published to this precision."""
NEWS_WIDTH, NEWS_CONFIDENCE = 0.25, 0.03
"""A value is published again when its interval changes by this share, or its confidence by this much."""
