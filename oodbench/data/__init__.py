"""From a protocol's sources to decoded, split and checked samples."""
