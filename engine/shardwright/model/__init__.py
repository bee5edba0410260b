"""From a config.json to the operator graph."""
