"""What a report says, as a document that has no format yet."""
