"""Results to documents, and documents to the terminal, text formats and HTML."""
