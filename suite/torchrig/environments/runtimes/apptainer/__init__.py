"""The `apptainer` runtime: containers with no daemon and no root, as clusters allow them."""
