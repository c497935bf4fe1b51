"""The suite `conformance` inside an environment: its templates, its samples and the API."""
