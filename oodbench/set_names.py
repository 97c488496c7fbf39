"""The names that a run gives its own sets of samples, in cells, tables and reports."""

ID_SET = "test"  # the in-distribution test set, or all the tested parts of a table
HOLDOUT = "holdout"  # the good samples that were kept out of training
