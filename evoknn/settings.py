"""The settings of the default learning, each with its reason. Lengths and losses are in nats.

Three kinds of constant stand with their code instead: those of a rule's own definition, which saved
models depend on; those that only say how ideas for features are drawn; and the prototypes' own.
"""

from typing import NamedTuple

# The length of a formula

# A weight is named by its logarithm's distance from its siblings' mean, under a prior of this
# spread. So even weights are free, and a column counts twice as much only on evidence.
WEIGHT_SPREAD = 0.5
# The same for a class's factor. Probabilities go as about its tenth power.
FACTOR_SPREAD = 0.1
# What any leaf adds, so that of two formulas which predict alike the shorter wins.
LEAF_LENGTH = 0.25
# A constant is one of about so many that would predict differently. A whole number costs half.
CONSTANTS = 10
# A score is counted in rows, as `size_penalty` is. At this rate its default of 0.1 is one nat.
NATS_PER_ROW = 10

# Rules

# Each is about 1.6 times the last, since the loss changes slowly with k.
NEIGHBOUR_COUNTS = 1, 2, 3, 5, 8, 13, 21
# Enough rows to hold a plane over a short formula's leaves.
PLANE_NEIGHBOURS = 32
# A search holds its planes back by this share of the neighbours' scatter. A free plane would
# follow a smooth law so well that no formula would gain by naming it.
SEARCH_RIDGE = 0.1
# And it lays them over only the heaviest leaves, since their time is cubic in that number.
SEARCH_PLANE_LEAVES = 10
# A rule that reads every pair is scored within blocks of so many rows, so its time is linear.
BLOCK_ROWS = 300
# A fitted kernel's width and ridge suit its number of rows, so they are tuned on up to so many.
TUNING_ROWS = 1200
# A kernel's coefficients take time in the cube of the number of centres.
MOST_CENTRES = 2000
# Calibration chooses a number or two, and each row is a pass over the table.
CALIBRATION_ROWS = 3000
# Probabilities keep this share of their sharpness at least, so that they still rank the classes.
LEAST_SHARPNESS = 0.02
# A sample of this many pairs of rows gives a slope about as well as they all do.
SLOPE_PAIRS = 6000
# While choices are made, a target stops this many times its central range beyond that range.
FENCE = 1
# The spread of the prior on a matcher's slope, in log odds over a mean distance. A looser one would
# not care for margins, and a tighter one would stake all on the one or two best columns.
MATCH_SLOPE = 2.5
# The correlation of the evidence of two pairs that share a record.
SHARED_RECORD = 0.03

# The search


class Effort(NamedTuple):
    """How long a search goes on, unless the user says otherwise."""

    population_size: int
    generations: int
    patience: int | None


# A screened child is the best of hundreds of ideas, and two generations try every move.
SCREENED_SEARCH = Effort(population_size=8, generations=30, patience=3)
# Other learners' children are blind tries, and so need more.
BLIND_SEARCH = Effort(population_size=20, generations=50, patience=None)
# A forest's member need not be short, nor the best that could be found.
MEMBER_SEARCH = Effort(population_size=4, generations=6, patience=1)

# Steps of L-BFGS: for a start, and for a child, whose parent was tuned already.
START_STEPS, CHILD_STEPS = 10, 4
# A step that gains less than this ends a tuning.
LEAST_GAIN = 0.5
# A child that gains less, and is no shorter, counts as its parent: odds of 7 to 1 are little.
CHILD_GAIN = 2
# A new term is tuned only if, untuned, it has earned back all but this share of its length.
SHORTFALL = 0.5
# A cut keeps this share of the terms; and from this many, it drops one at a time.
CUT_SHARE, SHORT = 0.7, 10
# A new term is tried only if the loss falls by so many standard errors as its weight leaves 0.
LEAST_SLOPE = 2
# How many columns one child builds features from. Few make a law stand out, and many find it.
COLUMN_COUNTS = 4, 8, 16, 24
# How many random features an operator gives for each of its arguments, and the most columns
# that one sum or product may have.
DRAWS, LONGEST_FEATURE = 8, 12

# Signals and other arrays

# A formula sees one signal in at most so many ways. Each errs differently, so their mean is surer.
SIGNAL_LEAVES = 6
# The best of some 150 leaves looks better than it is, by about the logarithm of that number. So a
# choice that involves such leaves must gain this much: to read a signal, to need a column beside
# one, or to do without a leaf that there is room for. Were each leaf charged its own length
# instead, one or two would be left, and accuracy would fall by three points.
LEAF_OPTIMISM = 5
# To choose each leaf, so many leaves are bred; and of those and of all the earlier ones, the
# steepest few are scored.
BRED_LEAVES, SCORED_LEAVES = 12, 4
# A leaf has at most so many steps, and the ideas for several signals are cut to so many.
MOST_STEPS, MOST_IDEAS = 4, 200
# A step or a further leaf that moves distances by less than this share of their mean is only more
# to read.
LEAST_CHANGE = 0.1
# Leaves are scored by a kernel as wide as so many mean distances, with this ridge.
LEAF_WIDTH, LEAF_RIDGE = 2, 0.1
# A leaf's distances among at most so many rows are kept as a matrix.
ARRAY_MATRIX_ROWS = 1024
# A process keeps at most so much of those matrices, and of signals after their steps.
ARRAY_CACHE_BYTES = 2**28

# Ensembles

# Each member starts with the credit of so many rows, so a small table averages them all.
MEMBER_CREDIT = 2
# Axes run through at most so many columns, drawn at random. One whose variance is under this
# share of a column's is mostly noise, and is left out.
AXIS_INPUTS, AXIS_SHRINKAGE = 100, 0.02
