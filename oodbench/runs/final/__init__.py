"""The fit of a row that is exported, and the samples that may set its threshold."""
