"""How saved tables and documents are read, for case files and result files alike."""
