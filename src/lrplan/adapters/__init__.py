"""One module per framework. Each imports its framework, so none is loaded until you ask."""
