/* The thresholds that both finders of steps use: the live one in this folder, and the one with
 * hindsight in cushim/analysis/steps/. That one reads them from this file, so give each a plain
 * decimal value. A threshold that only one finder uses is named in the file that uses it. */
#pragma once

/* Changing shapes add or remove some launches, so two lengths count as alike if they differ by no
 * more than the period divided by this. */
#define ALIKE_DIVISOR 4

/* A metric or a log line adds up to three launches to a turn, so only a difference of this many is
 * a sign of other work, such as an optimizer's. */
#define FEW_LAUNCHES 4

/* Loading and autotuning repeat a handful of kernels, so a turn with this many different ones is
 * rich enough to be a pass through a model. */
#define RICH_KERNELS 8

/* A step has an embedding, a loss and an optimizer that its layers lack, so a cycle is taken for
 * the step around another only if it has this many kernels more. */
#define OUTER_EXTRA_KERNELS 8

/* Layers make up much of a step, so a repetition inside a turn counts as a loop of layers if its
 * kernels come this many times, and it spans at least the turn divided by INNER_SPAN_DIVISOR. */
#define INNER_REPEATS 4
#define INNER_SPAN_DIVISOR 3

/* Extra kernels after more turns than this are as likely to be logging as an optimizer. */
#define PLAUSIBLE_MICRO_BATCHES 8

/* A cycle that shows no other sign of being the step must outlast what else repeats. Uploading a
 * model's weights goes on for longest, a pass through rich layers for less, and autotuning with a
 * few kernels for least. */
#define LOADING_LASTS_MS 2000
#define RICH_LASTS_MS 250
#define PLAIN_LASTS_MS 100

/* However quick its turns are, a cycle has lasted once it has more of them than a model has layers,
 * or, if it has few kernels, than autotuning makes trials. */
#define RICH_LASTS_TURNS 256
#define PLAIN_LASTS_TURNS 4096

/* A cycle lies around another only if it is at least this many halves as long, which is well beyond
 * what changing shapes do to one cycle's length. */
#define OUTER_PERIOD_HALVES 3

/* Two turns are of one cycle if the kernels that only one of them has are at most a turn's kernels
 * divided by this. */
#define SAME_KERNELS_DIVISOR 4

/* Among thousands of kernels, a few come back at about one distance by chance. A cycle is believed
 * at once if this many come once in each of its turns. */
#define MANY_LANDMARKS 4
